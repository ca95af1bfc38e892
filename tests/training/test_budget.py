import pytest

from detect.training import budget as module


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(module.time, "monotonic", lambda: now[0])
    return now


def test_the_schedule_ends_before_the_reserve_whatever_pauses(clock):
    budget = module.Budget(None, 100, started=0)
    clock[0] = 10
    budget.start_clock()
    while budget.progress < 1:
        clock[0] += 20 if budget.step == 30 else 0.5
        budget.advance(reserve=5)
    assert clock[0] == pytest.approx(95, abs=0.5)


def test_steps_give_an_estimate_of_the_time_left(clock):
    budget = module.Budget(100, None, started=0)
    budget.start_clock()
    assert budget.seconds_left() is None
    for _ in range(10):
        clock[0] += 2
        budget.advance(reserve=0)
    assert (budget.progress, budget.seconds_left()) == pytest.approx((0.1, 180))


def test_a_run_that_winds_down_finishes_its_schedule_soon_also_after_a_resume(clock):
    budget = module.Budget(1000, None, started=0)
    for _ in range(200):
        budget.advance(reserve=0)
    budget.wind_down()
    resumed = module.Budget(1000, None, started=0)
    resumed.load_state_dict(budget.state_dict())
    progress = []
    while resumed.progress < 1:
        resumed.advance(reserve=0)
        progress.append(resumed.progress)
    assert progress == pytest.approx([0.2 + 0.8 * step / 50 for step in range(1, 51)])


@pytest.mark.parametrize(
    ("steps", "seconds", "left"), [(100, None, 90), (None, 60, 20), (15, 60, 5), (100, 60, 20)]
)
def test_the_nearer_limit_gives_the_steps_left(clock, steps, seconds, left):
    budget = module.Budget(steps, seconds, started=0)
    budget.start_clock()
    for _ in range(10):
        clock[0] += 2
        budget.advance(reserve=0)
    assert budget.steps_left() == pytest.approx(left)
