import pickle

from canarchy_skills import Code, Fault, SkillError
from canarchy_skills.model.errors import HttpStatusError, did_you_mean


def test_an_error_crosses_to_another_process_whole():
    faults = tuple(Fault(Code.NOT_FOUND, name, "Look again.", {"path": name}) for name in "ab")
    assert pickle.loads(pickle.dumps(SkillError.of(faults))).faults == faults


def test_two_swapped_letters_get_a_suggestion():
    assert did_you_mean("PFD", ["pdf", "docx"]) == "Did you mean pdf?"


def test_an_error_keeps_its_class_and_fields_when_it_is_pickled_or_reworded():
    error = HttpStatusError(Code.FETCH_FAILED, "Not there.", "Look.", 404)
    pickled = pickle.loads(pickle.dumps(error))
    assert (str(pickled), pickled.faults) == ("Not there.", error.faults)
    for other in (
        pickled,
        error.amended(),
        error.amended("Gone."),
        error.amended(hint="Ask."),
        error.amended(detail={"id": 1}),
    ):
        assert (type(other), other.status, other.detail["status"]) == (HttpStatusError, 404, 404)
    assert (error.message, error.hint, error.detail) == ("Not there.", "Look.", {"status": 404})
