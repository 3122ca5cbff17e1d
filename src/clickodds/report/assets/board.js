// The models that saw the same rows, and the change between any two of them on any segment.

const METRICS = {
  logloss: "Log loss",
  auc_loss: "AUC loss",
  squared_error: "Squared error",
  normalized_entropy: "Norm. entropy",
  calibration: "Calibration",
};
const WHOLE = -1; // in place of a control: each segment is set against all of the same model's rows

class Board {
  constructor(data) {
    Object.assign(this, data);
    this.decoded = new Map();
    let judged = 0;
    this.segments.forEach((segment, index) => Object.assign(segment, { index, judged: segment.enough ? judged++ : null }));
    this.whole = this.segments[0];
    this.periods = this.periods.map((index) => this.segments[index]);

    const slices = new Map();
    for (const segment of this.segments.filter(({ slicing }) => slicing !== null)) {
      if (!slices.has(segment.slicing)) slices.set(segment.slicing, []);
      slices.get(segment.slicing).push(segment);
    }
    this.slicings = [...slices].map(([name, segments]) => ({ name, segments }));
    this.slicings.push({ name: this.periodUnit === "hours" ? "time (UTC)" : "row number", segments: this.periods, ordered: true });
  }

  /** Arrays arrive as base64, and are decoded when first needed. */
  array(name) {
    if (!this.decoded.has(name)) {
      const text = atob(this.arrays[name]);
      const raw = new Uint8Array(text.length);
      for (let at = 0; at < raw.length; at++) raw[at] = text.charCodeAt(at);
      this.decoded.set(name, new Float32Array(raw.buffer));
    }
    return this.decoded.get(name);
  }

  lookUp(name, segment, model) {
    return this.array(name)[segment.index * this.models.length + model];
  }

  value(metric, segment, model) {
    return this.lookUp(`value.${metric}`, segment, model);
  }

  /** How each group of queries moves a metric's logarithm, or null if that is not known. */
  influence(metric, segment, model) {
    if (metric === "auc_loss") return segment === this.whole ? this.models[model].aucInfluence : null;
    const start = (segment.judged * this.models.length + model) * this.groups;
    const name = `influence.${metric === "normalized_entropy" ? "logloss" : metric}`;
    return this.array(name).subarray(start, start + this.groups);
  }

  /** The standard error of the logarithm of the ratio that `change` reports. */
  error(metric, segment, model, control) {
    if (!segment.enough) return NaN;
    if (metric === "calibration" || control === WHOLE) {
      return metric === "auc_loss" ? NaN : this.lookUp(`error.${metric}`, segment, model);
    }
    const [ours, theirs] = [model, control].map((each) => this.influence(metric, segment, each));
    if (!ours || !theirs) return NaN;
    let squares = 0;
    for (let group = 0; group < this.groups; group++) squares += (ours[group] - theirs[group]) ** 2;
    return Math.sqrt((squares * this.groups) / (this.groups - 1));
  }

  /** A metric against its reference. Calibration's is always 1, the real clicks. */
  change(metric, segment, model, control) {
    const value = this.value(metric, segment, model);
    const itself = metric !== "calibration" && (control === WHOLE ? segment === this.whole : model === control);
    const base =
      metric === "calibration" ? 1 : control === WHOLE ? this.value(metric, this.whole, model) : this.value(metric, segment, control);
    const ratio = itself ? NaN : value / base;
    const error = itself ? NaN : this.error(metric, segment, model, control);
    const bound = (errors) => 100 * (ratio * Math.exp(errors * error) - 1);
    const family = segment === this.whole ? "single" : segment.slicing === null ? "periods" : "slices";
    const evidence = Math.abs(Math.log(ratio)) / error;
    const significant = evidence > this.critical[family];
    const directions = metric === "calibration" ? ["under-predicts", "over-predicts"] : ["better", "worse"];
    let verdict = significant ? directions[Number(ratio > 1)] : "no clear change";
    if (!known(error)) verdict = !segment.enough ? "not enough data" : known(ratio) ? "not tested" : "";
    const [low, high] = [bound(-this.critical.single), bound(this.critical.single)];
    return { metric, segment, model, value, base, itself, percent: 100 * (ratio - 1), low, high, evidence, significant, verdict };
  }
}
