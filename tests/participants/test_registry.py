import re

import pytest

import cubeturn
from cubeturn.core.errors import UserError
from cubeturn.participants.ids import check_id, get_computer_code, get_next_id, get_offered_id, normalise_id
from cubeturn.participants.registry import Participant, apply_corrections, lock_participant, register_participant
from cubeturn.participants.store.scan import recover_and_scan_store


@pytest.mark.parametrize(
    "participant_id", ["", "../x", "a/b", "a b", "p1.", "_imported", "NUL", "com1", "é", "=1", "a\n", "x" * 33]
)
def test_check_id_rejects_an_id_that_is_no_portable_directory_name(participant_id):
    with pytest.raises(UserError, match="cannot be an id"):
        check_id(participant_id, [])


@pytest.mark.parametrize(("participant_id", "existing_id"), [("p1", "P1"), ("7", "007")])
def test_ids_that_differ_in_case_or_zeros_conflict_and_share_a_lock(tmp_path, participant_id, existing_id):
    check_id(existing_id, [existing_id])
    with pytest.raises(UserError, match=f"too similar to the id {existing_id}"):
        check_id(participant_id, [existing_id])
    with (
        lock_participant(tmp_path, existing_id),
        pytest.raises(UserError, match="Another session"),
        lock_participant(tmp_path, participant_id),
    ):
        pass
    with lock_participant(tmp_path, participant_id):
        pass


def test_next_id_follows_the_highest_with_its_prefix():
    existing_ids = ["007", "9", "a03", "pilot-001", "0xFB"]
    assert [get_next_id(existing_ids, prefix) for prefix in ("", "A", "pilot-", "B")] == [
        "10",
        "A04",
        "pilot-002",
        "B001",
    ]


def simulate_computer(monkeypatch, host_name, mac_address):
    monkeypatch.setattr("socket.gethostname", lambda: host_name)
    monkeypatch.setattr("uuid.getnode", lambda: mac_address)


def test_computers_with_identical_files_offer_different_valid_ids(tmp_path, monkeypatch, read_files):
    cubeturn.init(tmp_path)
    files_before = read_files(tmp_path)
    offered_ids = []
    for host_name, mac_address in [("lab", 0x1A2B00), ("lab", 0x1A2B01), ("lab-2", 0x1A2B00)]:
        simulate_computer(monkeypatch, host_name, mac_address)
        offered_ids += [cubeturn.next_participant(tmp_path), cubeturn.next_participant(tmp_path, pilot=True)]
    assert len(set(map(normalise_id, offered_ids))) == 6
    for offered_id in offered_ids:
        assert re.fullmatch(r"[B-DF-HJ-NP-TV-XZ]{5}-(pilot-)?001", offered_id)
        check_id(offered_id, [])
    assert read_files(tmp_path) == files_before


def test_computer_code_is_stable_when_getnode_returns_a_random_address(monkeypatch):
    codes = set()
    for random_address in (0x010000000001, 0xFF0000000002):
        simulate_computer(monkeypatch, "lab", random_address)
        codes.add(get_computer_code())
    assert len(codes) == 1


def test_offered_id_continues_after_unprefixed_ids_and_ignores_other_computers():
    code = get_computer_code()
    existing_ids = ["004", "AAAAA-090", "pilot-002", "A07"]
    assert get_offered_id(existing_ids, "", pilot=False) == f"{code}-005"
    assert get_offered_id([*existing_ids, f"{code}-005"], "", pilot=False) == f"{code}-006"
    assert get_offered_id(existing_ids, "", pilot=True) == f"{code}-pilot-003"


def test_explicit_id_prefix_replaces_the_computer_code():
    assert get_offered_id(["004", "A07"], "A", pilot=False) == "A08"
    assert get_offered_id(["004", "A07"], "A", pilot=True) == "Apilot-001"


def test_scan_reads_a_registration_and_rejects_its_renamed_directory(tmp_path):
    participant = Participant("007", "human", False, ["towers"], True, demographics={"age": "023"})
    register_participant(tmp_path, participant)
    assert recover_and_scan_store(tmp_path, {}).check_integrity().participants == [participant]
    (tmp_path / "participants" / "007").rename(tmp_path / "participants" / "008")
    with pytest.raises(UserError, match="holds the data of 007"):
        recover_and_scan_store(tmp_path, {}).check_integrity()


@pytest.mark.parametrize(
    ("first", "second", "is_equal"),
    [
        ("007", "7", True),
        ("A-007", "a-7", True),
        ("7.0", "07", True),
        (" P1", "p1", True),
        ("70", "7", False),
        ("1.05", "1.5", False),
    ],
)
def test_normalise_id_ignores_only_case_spaces_and_insignificant_zeros(first, second, is_equal):
    assert (normalise_id(first) == normalise_id(second)) == is_equal


def test_apply_corrections_records_only_changed_values_and_marks_the_group_as_entered():
    participant = Participant("007", "human", False, [], False, demographics={"age": "32", "sex": "female"})
    corrected = apply_corrections(participant, {"age": "23", "sex": "female"}, "control", "typing error")
    changes = [(correction.name, correction.was, correction.now) for correction in corrected.corrections]
    assert changes == [("age", "32", "23"), ("group", "", "control")]
    assert corrected.demographics == {"age": "23", "sex": "female"}
    assert (corrected.group, corrected.assigned) == ("control", "entered")
