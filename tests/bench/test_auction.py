from bench.auction import errors_of_new_ads, pairs_in_order


def test_assuming_the_position_orders_ads_better_than_dropping_it():
    assumed, dropped = pairs_in_order(300_000, 10_000)
    assert assumed > dropped + 0.01


def test_exploration_learns_the_rates_of_new_ads_sooner():
    (greedy, _), (exploring, _) = errors_of_new_ads(100_000, 60_000)
    assert exploring < 0.95 * greedy
