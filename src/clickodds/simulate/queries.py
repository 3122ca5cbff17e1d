"""What simulated people search for, and from where."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clickodds.compiled import Floats, Ints
from clickodds.simulate.world import trait, zipf

TOPICS = {
    "travel": "flights hotels cruises hostels ferries resorts luggage tours",
    "clothing": "shoes jeans dresses jackets boots shirts hats socks",
    "electronics": "laptops phones headphones monitors cameras tablets printers routers",
    "finance": "loans mortgages insurance pensions savings brokers accountants annuities",
    "home": "sofas mattresses lamps rugs curtains plumbers roofers boilers",
    "cars": "tyres trucks dealers batteries vans wipers garages trailers",
    "food": "pizza coffee groceries sushi cakes tea wine spices",
    "health": "dentists vitamins glasses gyms clinics pharmacies massage yoga",
    "games": "consoles puzzles chess controllers dice cards arcades toys",
    "education": "courses tutors degrees textbooks lessons diplomas workshops exams",
    "pets": "kennels leashes aquariums vets catnip birdseed groomers hutches",
    "garden": "mowers seeds sheds hoses compost fences bulbs greenhouses",
}
COUNTRIES = ("US", "GB", "DE", "FR", "IN", "BR", "JP", "CA", "AU", "ES", "MX", "SE")
DEVICES = ("mobile", "desktop", "tablet")

# A query's first word shows intent, and moves the log-odds by this much.
_INTENTS = {None: 0.0, "best": 0.15, "cheap": 0.35, "buy": 0.7, "free": -0.6, "compare": 0.2, "about": -0.8}
_NOUNS = " ".join(TOPICS.values()).split()
_SYLLABLES = [consonant + vowel for consonant in "bklmrtvz" for vowel in "aio"]


class Queries(NamedTuple):
    text: pa.Array
    topic: Ints
    country: Ints
    device: Ints
    effect: Floats  # on the log-odds of every ad shown


def draw_queries(random: np.random.Generator, count: int) -> Queries:
    """Each is an optional intent, an optional made-up brand and a noun from its topic."""
    import pyarrow.compute as pc

    def pick(choices: int, exponent: float = 0.8) -> Ints:
        return zipf(random.random(count), choices, exponent)

    topic, country, device = pick(len(TOPICS), 0.6), pick(len(COUNTRIES), 1.1), pick(len(DEVICES), 1.2)
    nouns_each = len(_NOUNS) // len(TOPICS)
    intent, noun = pick(len(_INTENTS)), topic * nouns_each + pick(nouns_each)
    brand, branded = pick(len(_brands()), 1.05), random.random(count) < 0.4
    words = (
        pa.array(list(_INTENTS)).take(intent),
        _brands().take(pa.array(brand, mask=~branded)),
        pa.array(_NOUNS).take(noun),
    )
    effect = (
        np.array(list(_INTENTS.values()))[intent]
        + 0.3 * trait("brand", brand) * branded
        + 0.2 * trait("noun", noun)
        + 0.25 * trait("topic", topic)
        + 0.25 * trait("country", country)
        + np.array([0.1, -0.1, -0.2])[device]
    )
    return Queries(
        pc.binary_join_element_wise(*words, " ", null_handling="skip"), topic, country, device, effect
    )


@cache
def _brands() -> pa.Array:
    names = np.array([a + b + c for a in _SYLLABLES for b in _SYLLABLES for c in _SYLLABLES])
    return pa.array(names[np.argsort(trait("brand name", np.arange(len(names))), kind="stable")], pa.string())
