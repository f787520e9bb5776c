from studio.core import step_path
from studio.core.step_path import CHILD, ROOT, CallSide, StepPath


def test_a_path_knows_the_steps_above_and_below_it():
    path = StepPath.of("9f3a.t1-2.run.m1")
    assert path == ROOT.child(step_path.call(1, 2)).child(CHILD).child(step_path.model(1))
    assert path.depth == 3
    assert list(path.lineage()) == [".t1-2.run.m1", ".t1-2.run", ".t1-2", ROOT]
    assert ROOT.child_toward(path) == ".t1-2"
    assert path.in_trace("77") == "77.t1-2.run.m1"
    assert StepPath.of("9f3a").is_root


def test_the_guards_of_each_attempt_stand_between_the_approval_and_the_call():
    slots = [("pre", 1), ("before", 1), ("approval", 1), ("pre", 2), ("before", 2), ("pre", 3), ("before", 3)]
    places = [step_path.call(1, 2, slot, attempt) for slot, attempt in slots]
    keys = [place.sort_key for place in [*places, step_path.call(1, 2)]]
    assert keys == sorted(set(keys))
    for place, (slot, attempt) in zip(places, slots, strict=True):
        assert ROOT.child(place.again(1)).call_side == CallSide(".t1-2", slot, attempt)
    assert StepPath(".t1-2").call_side is None
