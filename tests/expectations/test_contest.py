from privacy_stand_ins import HONEST, LEAKY

from rowloom.expectations.contest import Score, behind, choose, score


def test_the_least_detectable_honest_candidate_wins(trial):
    candidates = {
        "copier": LEAKY["Noisy copy"],
        "marginals": HONEST["Independent marginals"],
        "fresh": HONEST["Fresh real rows"],
    }
    scores = {name: score(trial.codec, *trial.sides, trial.output(made)) for name, made in candidates.items()}
    contest = choose(scores)
    assert [scores[name].memorises for name in candidates] == [True, False, False]
    assert contest.winner == "fresh"
    assert f"against {scores['marginals'].detection:.2f} for marginals." in contest.reason


def test_memorising_within_noise_does_not_disqualify():
    blurry = Score(0.7, 0.01, 0, 2)
    assert choose({"blurry": blurry, "sharp": Score(0.55, 0.01, 25, 12)}).winner == "sharp"
    assert choose({"blurry": blurry, "sharp": Score(0.55, 0.01, 25, 2)}).winner == "blurry"


def test_an_auc_under_a_half_is_no_better_than_a_half():
    contest = choose({"first": Score(0.49, 0.02, 0, 2), "second": Score(0.45, 0.02, 0, 2)})
    assert contest.winner == "first"
    assert "within noise" in contest.reason


def test_where_all_memorise_the_least_wins():
    contest = choose({"a": Score(0.5, 0.01, 90, 2), "b": Score(0.6, 0.01, 40, 2)})
    assert (contest.winner, contest.reason[:15]) == ("b", "Every candidate")


def test_without_validation_people_the_first_wins(trial, honest):
    training, validation = trial.sides
    blank = score(trial.codec, training, validation[:0], honest)
    contest = choose({"a": blank, "b": blank})
    assert contest.winner == "a"
    assert "too few validation people" in contest.reason


def test_a_trial_puts_out_only_those_behind_by_more_than_noise_and_the_margin():
    trials = {
        "best": Score(0.55, 0.001),
        "close": Score(0.56, 0.001),
        "noisy": Score(0.6, 0.04),
        "far": Score(0.6, 0.001),
    }
    assert behind(trials | {"blank": Score()}) == ["far"]
