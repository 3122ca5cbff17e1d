"""The estimator: scikit-learn's conventions, around a model of matrices or of frames."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from clickodds.compiled import Array, Floats
from clickodds.errors import InputError, SpecError
from clickodds.features.entries import FIRST_PLACE, INTERCEPT_PLACE
from clickodds.features.matrices import Matrix
from clickodds.model import Model
from clickodds.sklearn.frames import FrameModel, is_frame
from clickodds.sklearn.matrices import MatrixModel
from clickodds.sklearn.targets import Targets, read_targets
from clickodds.spec import RATES, SpecSource, as_tree

_FLOATS = [np.float64, np.float32]


class FTRLClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Online logistic regression for two classes.

    >>> FTRLClassifier(l1=1.0).fit(X, y).predict_proba(X)[:, 1]

    `X` is a dense array or a sparse matrix, whose numbers multiply weights; or a pandas, Polars or Arrow
    table, whose columns' kinds are inferred as a log's are.

    Parameters
    ----------
    alpha, beta, l1, l2 : float or "auto"
        The rates and penalties. "auto" leaves them to `spec`, and then to a search on the first rows.
    epochs : int
        Passes that `fit` makes. More than one helps only on small data.
    shuffle : bool
        Whether `fit` takes the rows in a new random order in each pass. `partial_fit` never does.
    random_state : int, RandomState or None
    spec : dict, Spec, path or None
        Any other settings, such as `{"crosses": [["site", "ad"]]}`. A matrix is one column called `_`.
    """

    def __init__(
        self,
        *,
        alpha: float | str = "auto",
        beta: float | str = "auto",
        l1: float | str = "auto",
        l2: float | str = "auto",
        epochs: int = 1,
        shuffle: bool = True,
        random_state: Any = None,
        spec: SpecSource = None,
    ) -> None:
        self.alpha, self.beta, self.l1, self.l2 = alpha, beta, l1, l2
        self.epochs, self.shuffle, self.random_state, self.spec = epochs, shuffle, random_state, spec

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if not isinstance(self.epochs, int | np.integer) or self.epochs < 1:
            raise SpecError(f"epochs must be a whole number from 1 up, not {self.epochs!r}.")
        self.__dict__.pop("_fitted", None)
        random, targets = check_random_state(self.random_state), read_targets(y, None, sample_weight)
        fitted = (FrameModel if is_frame(X) else MatrixModel)(self._settings())
        data = self._checked(X, fitted, targets)
        for _ in range(self.epochs):
            fitted.learn(data, targets, random.permutation(len(targets.clicked)) if self.shuffle else None)
        return self._keep(fitted, targets)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn these rows once, in order. The first call needs `classes` unless `y` has both."""
        known = self.classes_ if (before := getattr(self, "_fitted", None)) else None
        targets = read_targets(y, known if classes is None else classes, sample_weight)
        if before and not np.array_equal(targets.classes, self.classes_):
            raise InputError(f"classes was {self.classes_} before, and cannot become {targets.classes}.")
        fitted = before or (FrameModel if is_frame(X) else MatrixModel)(self._settings())
        data = self._checked(X, fitted, targets)
        if isinstance(before, MatrixModel):
            before.check(data)
        fitted.learn(data, targets, None)
        return self._keep(fitted, targets)

    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self)
        p = self._fitted.predict(self._checked(X, self._fitted))
        return np.column_stack([1 - p, p])

    def predict_log_proba(self, X: Any) -> Array:
        logs: Array = np.log(self.predict_proba(X))
        return logs

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of `classes_[1]`."""
        return np.diff(self.predict_log_proba(X)).ravel()

    def predict(self, X: Any) -> Array:
        if np.isnan(margins := self.decision_function(X)).any():
            raise InputError(f"Row {np.isnan(margins).argmax()} of X cannot be scored, so it has no class.")
        chosen: Array = self.classes_[(margins > 0).astype(int)]
        return chosen

    @property
    def model_(self) -> Model:
        """A `clickodds.Model` of what has been learned, to save or serve. Its `spec` has the chosen rates."""
        check_is_fitted(self)
        return self._fitted.model

    @property
    def coef_(self) -> Array:
        """The weight of each column of a matrix, shaped (1, columns)."""
        return self._matrix_model().weights(FIRST_PLACE + np.arange(self.n_features_in_))[np.newaxis]

    @property
    def intercept_(self) -> Floats:
        return self._matrix_model().weights(np.array([INTERCEPT_PLACE]))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _keep(self, fitted: FrameModel | MatrixModel, targets: Targets) -> Self:
        self._fitted, self.classes_ = fitted, targets.classes
        return self

    def _settings(self) -> dict[str, Any]:
        tree = as_tree(self.spec)
        rates = {name: getattr(self, name) for name in RATES if getattr(self, name) != "auto"}
        return tree | {"learner": tree.get("learner", {}) | rates}

    def _checked(self, X: Any, fitted: FrameModel | MatrixModel, targets: Targets | None = None) -> Any:
        """`X` as `fitted` takes it."""
        first = not self.__sklearn_is_fitted__()
        if isinstance(fitted, MatrixModel):
            X = _with_float_counts(X)
            X = validate_data(
                self, X, reset=first, accept_sparse="csr", dtype=_FLOATS, ensure_all_finite=False
            )
        elif not is_frame(X):
            raise InputError(
                f"This classifier was fitted on a frame, so it cannot take a {type(X).__name__}."
            )
        elif first:  # later frames bind by name, so their order and spare columns do not matter
            validate_data(self, X, skip_check_array=True)
        if targets and X.shape[0] != len(targets.clicked):
            raise InputError(
                f"X and y have inconsistent numbers of samples: {X.shape[0]:,} and {len(targets.clicked):,}."
            )
        return Matrix(X) if isinstance(fitted, MatrixModel) else X

    def _matrix_model(self) -> MatrixModel:
        check_is_fitted(self)
        if not isinstance(self._fitted, MatrixModel):
            raise AttributeError("A frame's columns have many weights each: see model_.")
        return self._fitted


def _with_float_counts(X: Any) -> Any:
    """SciPy's own conversion would also copy the indices and sort each row."""
    if sparse.issparse(X) and X.format == "csr" and X.dtype.kind in "biu":
        return type(X)((X.data.astype(np.float32), X.indices, X.indptr), X.shape)
    return X
