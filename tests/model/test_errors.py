import pickle

from canarchy_skills import Code, Fault, SkillError
from canarchy_skills.model.errors import did_you_mean


def test_an_error_crosses_to_another_process_whole():
    faults = tuple(Fault(Code.NOT_FOUND, name, "Look again.", {"path": name}) for name in "ab")
    assert pickle.loads(pickle.dumps(SkillError.of(faults))).faults == faults


def test_two_swapped_letters_get_a_suggestion():
    assert did_you_mean("PFD", ["pdf", "docx"]) == "Did you mean pdf? "
