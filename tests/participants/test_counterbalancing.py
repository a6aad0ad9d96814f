import random
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise
from math import ceil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubeturn.api.study.loader import make_study
from cubeturn.participants.design.counterbalancing import assign_conditions, assign_group, build_williams_square
from cubeturn.participants.registry import Participant

TASKS = ["rotation", "rotation-action", "towers", "stability", "parity"]
SEEDS = st.integers(0, 999)


def make_schedule(**settings):
    return make_study(Path(), settings, "").schedule


def make_participant(participant_id, observer="human", **fields):
    return Participant(str(participant_id), observer, False, [], False, **fields)


def enrol_with_conditions(count, schedule, seed=1, vary_order=True):
    participants = []
    for number in range(count):
        participants.append(assign_conditions(make_participant(number), participants, schedule, vary_order, seed))
    return participants


def enrol_in_groups(count, schedule, seed, existing=(), prefix="", start_time=0, observer="human"):
    participants = list(existing)
    for number in range(len(participants), len(participants) + count):
        participant = make_participant(f"{prefix}{number}", observer=observer)
        participant = assign_group(participant, participants, schedule, seed)
        participants.append(replace(participant, registered=f"{start_time + number:04d}"))
    return participants


def is_balanced(values, level_count):
    return max(Counter(values).values()) == ceil(len(values) / level_count)


def compute_imbalance(participants):
    return sum(1 if participant.group == "a" else -1 for participant in participants)


@pytest.fixture(scope="module")
def two_groups():
    return make_schedule(design={"groups": ["a", "b"]})


@pytest.fixture(scope="module")
def simulated_studies(two_groups):
    return [enrol_in_groups(40, two_groups, seed) for seed in range(300)]


@given(st.integers(1, 30), st.sampled_from([(1, 1), (2, 2), (3, 6), (4, 4)]), SEEDS)
def test_orders_keys_and_their_crossing_are_balanced_at_any_sample_size(count, design, seed):
    task_count, order_count = design
    participants = enrol_with_conditions(count, make_schedule(tasks=TASKS[:task_count]), seed)
    keys = [participant.keys_swapped for participant in participants]
    orders = [tuple(participant.task_order) for participant in participants]
    assert is_balanced(keys, 2)
    assert is_balanced([order[0] for order in orders], task_count)
    assert is_balanced(orders, order_count)
    assert is_balanced(list(zip(keys, orders, strict=True)), 2 * order_count)


def test_next_participant_gets_the_conditions_of_a_withdrawn_one():
    participants = enrol_with_conditions(12, make_schedule())
    withdrawn = participants.pop(4)
    replacement = assign_conditions(make_participant("new"), participants, make_schedule(), True, 1)
    assert replacement == replace(withdrawn, id="new")


def test_fixed_task_order_still_balances_keys():
    participants = enrol_with_conditions(2, make_schedule(tasks=TASKS[::-1]), vary_order=False)
    assert [participant.task_order for participant in participants] == [TASKS[::-1]] * 2
    assert {participant.keys_swapped for participant in participants} == {False, True}


def test_first_participants_of_many_computers_get_all_conditions():
    schedule = make_schedule(tasks=TASKS[:2])
    participants = [assign_conditions(make_participant(number), [], schedule, True, 1) for number in range(200)]
    counts = Counter((participant.keys_swapped, *participant.task_order) for participant in participants)
    assert len(counts) == 4
    assert min(counts.values()) > 30
    assert assign_conditions(make_participant(0), [], schedule, True, 1) == participants[0]


@given(st.sampled_from([4, 8, 11]), SEEDS)
def test_forms_variants_and_keys_are_balanced_and_crossed(count, seed):
    variants = {"variants": {"a": {}, "b": {"deadline": 2}}}
    schedule = make_schedule(tasks=["towers"], design={"sessions": ["pre", "post"]}, towers=variants)
    cells = [
        (participant.keys_swapped, participant.first_form, participant.variant_orders["towers"][0])
        for participant in enrol_with_conditions(count, schedule, seed)
    ]
    assert is_balanced(cells, 8)
    assert all(is_balanced(levels, 2) for levels in zip(*cells, strict=True))


@pytest.mark.parametrize(("variant_count", "order_count"), [(3, 6), (7, 14)])
def test_five_tasks_with_variants_are_balanced_without_enumerating_their_orders(variant_count, order_count):
    variants = {"variants": {f"v{number}": {"deadline": 5 + number} for number in range(variant_count)}}
    participants = enrol_with_conditions(15, make_schedule(tasks=TASKS, **dict.fromkeys(TASKS, variants)))
    assert is_balanced([tuple(participant.task_order) for participant in participants], 10)
    for task in TASKS:
        assert is_balanced([tuple(participant.variant_orders[task]) for participant in participants], order_count)


@pytest.mark.parametrize("size", range(2, 9))
def test_williams_square_balances_positions_and_carryover(size):
    orders = build_williams_square("abcdefgh"[:size])
    positions = Counter(position for order in orders for position in enumerate(order))
    transitions = Counter(transition for order in orders for transition in pairwise(order))
    assert (len(positions), len(transitions)) == (size**2, size * (size - 1))
    assert len(set(positions.values())) == len(set(transitions.values())) == 1


@given(st.lists(st.sampled_from(["female", "Female ", "male"]), min_size=1, max_size=60), SEEDS)
def test_group_sizes_in_a_stratum_differ_by_at_most_four(sexes, seed):
    schedule = make_schedule(design={"groups": list("abc"), "stratify": ["sex"]})
    participants = []
    counts = defaultdict(lambda: dict.fromkeys("abc", 0))
    for number, sex in enumerate(sexes):
        participant = make_participant(number, demographics={"sex": sex}, registered=f"{number:04d}")
        participants.append(assign_group(participant, participants, schedule, seed))
        stratum_counts = counts[sex.strip().lower()]
        stratum_counts[participants[-1].group] += 1
        assert max(stratum_counts.values()) - min(stratum_counts.values()) <= 4
    assert participants[-1].block_sizes == [6, 9, 12]


def test_groups_form_balanced_blocks_of_four_six_or_eight(simulated_studies):
    for participants in simulated_studies:
        block_ends = {0}
        for count in range(4, 41, 2):
            if compute_imbalance(participants[:count]) == 0 and block_ends & {count - 4, count - 6, count - 8}:
                block_ends.add(count)
        assert max(block_ends) > 32


def test_group_counts_rarely_determine_the_next_group(simulated_studies):
    next_groups = defaultdict(list)
    for participants in simulated_studies:
        for count, participant in enumerate(participants):
            next_groups[count, compute_imbalance(participants[:count])].append(participant.group)
    determined_count = sum(len(groups) for groups in next_groups.values() if len(set(groups)) == 1)
    assert determined_count / (300 * 40) < 0.02
    assert 0.4 < next_groups[0, 0].count("a") / 300 < 0.6


def test_computers_with_one_seed_get_different_group_sequences(two_groups):
    studies = [enrol_in_groups(20, two_groups, 1, prefix=f"{computer}-") for computer in range(10)]
    assert len({tuple(participant.group for participant in participants) for participants in studies}) == 10


@pytest.mark.parametrize(("observer", "sequence_count"), [("human", 10), ("robot", 1)])
def test_registration_times_vary_the_group_sequence_of_humans_with_the_same_ids(two_groups, observer, sequence_count):
    studies = [enrol_in_groups(20, two_groups, 1, start_time=100 * index, observer=observer) for index in range(10)]
    assert len({tuple(participant.group for participant in participants) for participants in studies}) == sequence_count


def test_latest_registration_time_varies_the_group_in_copies_with_the_same_first_participant(two_groups):
    first = make_participant(0, group="a", registered="0000")
    second = make_participant(1, group="b")
    peer_lists = [[first, replace(second, registered=f"{time:04d}")] for time in range(1, 30)]
    assert {assign_group(make_participant(2), peers, two_groups, 1).group for peers in peer_lists} == {"a", "b"}


def test_group_is_reproducible_from_the_stored_registrations_in_any_order(two_groups):
    participants = enrol_in_groups(20, two_groups, 1)
    for index, participant in enumerate(participants):
        earlier_participants = participants[:index][::-1]
        assert assign_group(replace(participant, group=None), earlier_participants, two_groups, 1) == participant


@pytest.mark.parametrize("seed", range(20))
def test_balance_returns_after_withdrawals_and_merging(two_groups, seed):
    merged = enrol_in_groups(9, two_groups, seed, prefix="x") + enrol_in_groups(11, two_groups, seed, prefix="y")
    remaining = random.Random(seed).sample(merged, 12)
    participants = enrol_in_groups(30, two_groups, seed, remaining)
    imbalances = [abs(compute_imbalance(participants[:count])) for count in range(12, 43)]
    assert 0 in imbalances
    assert max(imbalances[imbalances.index(0) :]) <= 4


def test_study_continues_from_participants_assigned_without_blocks_or_groups(two_groups):
    existing = [make_participant(number, group=group) for number, group in enumerate([None, None, *"abbaa"])]
    participants = enrol_in_groups(8, two_groups, 1, existing)
    assert 0 in [compute_imbalance(participants[2:count]) for count in range(8, 16)]
