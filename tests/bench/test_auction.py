from bench.auction import errors_of_new_ads, wrong_pairs


def test_assuming_the_position_orders_ads_by_click_rate_better_than_dropping_it():
    (assumed, _), (dropped, _) = wrong_pairs(2_000_000, 20_000)
    assert assumed < 0.98 * dropped


def test_exploration_learns_the_rates_of_new_ads_sooner():
    (greedy, _), (exploring, _) = errors_of_new_ads(200_000, 200_000)
    assert exploring < 0.97 * greedy
