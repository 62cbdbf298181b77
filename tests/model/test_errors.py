import pickle

from canarchy_skills import Code, Fault, SkillError


def test_an_error_crosses_to_another_process_whole():
    faults = tuple(Fault(Code.NOT_FOUND, name, "Look again.", {"path": name}) for name in "ab")
    assert pickle.loads(pickle.dumps(SkillError.of(faults))).faults == faults
