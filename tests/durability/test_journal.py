from dataclasses import replace

import optuna
import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

import reward_kernels as rk
from reward_kernels.search.storage.journal import Journal
from reward_kernels.search.trials import Lineage, Trial

WAYS = {"score": "maximize"}
SPACE = {"x": rk.Range(0, 9)}


def add_batch(journal, *values):
    journal.add([Trial({"x": x}, values=[x]) for x in values])
    journal.note(f"after {values[-1]}", list(values))
    journal.commit()


def values(path, **options):
    return [trial.values[0] for trial in Journal(path, WAYS, **options).trials]


def by_optuna(path):
    return optuna.load_study(study_name=None, storage=JournalStorage(JournalFileBackend(str(path))))


@pytest.fixture
def stored(tmp_path):
    """A journal of the trials 0 to 5 in three batches, and its size after each."""
    path, sizes = tmp_path / "study.log", []
    journal = Journal(path, WAYS, SPACE)
    for first in (0.0, 2.0, 4.0):
        add_batch(journal, first, first + 1)
        sizes.append(path.stat().st_size)
    return path, sizes


def test_a_journal_torn_anywhere_is_cut_back_to_its_last_whole_batch_and_goes_on(stored):
    path, sizes = stored
    whole = path.read_bytes()
    line_ends = [place + 1 for place, byte in enumerate(whole) if byte == ord("\n")]
    for cut in {0, *range(1, len(whole), 97), *line_ends, *(end - 1 for end in line_ends)}:
        path.write_bytes(whole[:cut])
        batches = sum(size <= cut for size in sizes)
        journal = Journal(path, WAYS, SPACE)
        assert len(journal.notes) == batches
        assert path.stat().st_size == [0, *sizes][batches]
        add_batch(journal, 9.0)
        expected = [*range(2 * batches), 9]
        assert values(path) == [trial.value for trial in by_optuna(path).trials] == expected


def test_zeros_that_a_power_cut_left_at_the_end_are_cut(stored):
    path, sizes = stored
    path.write_bytes(path.read_bytes()[: sizes[1] + 50] + bytes(4096))
    assert values(path) == [0, 1, 2, 3]


def test_a_reader_leaves_an_unfinished_batch_to_its_writer(stored):
    path, _ = stored
    path.write_bytes(torn := path.read_bytes()[:-9])
    assert values(path, read_only=True) == [0, 1, 2, 3]
    assert path.read_bytes() == torn


def test_a_changed_byte_is_reported_and_nothing_is_deleted(stored):
    path, sizes = stored
    whole = path.read_bytes()
    for start, end in zip([0, *sizes], sizes, strict=False):
        checksums_record = whole.rindex(b"\n", 0, end - 1)
        for place in [*range(start, checksums_record, 13), end - 4]:
            damaged = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
            path.write_bytes(damaged)
            with pytest.raises(rk.InputError, match="is damaged"):
                values(path)
            assert path.read_bytes() == damaged


def test_a_missing_batch_is_reported_and_the_advice_mends_the_file(stored):
    path, sizes = stored
    whole = path.read_bytes()
    path.write_bytes(whole[: sizes[0]] + whole[sizes[1] :])
    line = whole[: sizes[0]].count(b"\n") + 1
    with pytest.raises(rk.InputError, match=f"delete everything from line {line} on"):
        values(path)
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[: line - 1]))
    assert values(path) == [0, 1]


def test_a_copy_with_windows_line_ends_goes_on(stored):
    path, _ = stored
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    add_batch(Journal(path, WAYS, SPACE), 6.0)
    assert values(path) == list(range(7))


def test_what_optunas_tools_append_is_kept_and_changes_nothing(stored):
    path, _ = stored
    theirs = by_optuna(path)
    theirs.set_user_attr("remark", "promising")
    theirs.optimize(lambda trial: 8, n_trials=1)
    add_batch(Journal(path, WAYS, SPACE), 6.0)
    assert [(t.number, *t.values) for t in Journal(path, WAYS, SPACE).trials] == [
        (n, n) for n in range(7)
    ]
    assert by_optuna(path).user_attrs == {"remark": "promising"}


def test_another_programs_journal_is_left_alone(tmp_path):
    path = tmp_path / "study.log"
    optuna.create_study(storage=JournalStorage(JournalFileBackend(str(path))))
    before = path.read_bytes()
    with pytest.raises(rk.InputError, match="damaged"):
        Journal(path, WAYS, SPACE)
    assert path.read_bytes() == before


def test_a_trial_is_read_back_as_it_was_added_and_optuna_sees_its_documented_attributes(tmp_path):
    lineage = Lineage(round=1, bracket=0, budget=9, origin="crossed", parents=[3, 4])
    scores = {"values": [2.5], "excess": [-1.0], "tie_costs": [0.5], "steps": 7, "seconds": 2.0}
    trials = [
        Trial({"x": 1.0}, 0.5, 0, lineage, number=0, partial=True, **scores),
        Trial({"x": 2.0}, number=1, values=[1.0], progress=0.25, first_error="once"),
        Trial({"x": 3.0}, number=2, error="always"),
    ]
    journal = Journal(path := tmp_path / "study.log", WAYS, SPACE)
    journal.add(trials)
    journal.commit()
    assert [replace(trial, sampler_state={}) for trial in Journal(path, WAYS).trials] == trials
    paused, pruned, failed = by_optuna(path).trials
    assert [one.state.name for one in (paused, pruned, failed)] == ["PRUNED", "COMPLETE", "FAIL"]
    own = {"candidate": 0, "until": 0.5, "steps": 7, "excess": [-1.0], "tie_costs": [0.5]}
    assert paused.user_attrs == own | lineage._asdict()
    assert pruned.user_attrs == {"steps": 0, "progress": 0.25, "first_error": "once"}
    assert failed.user_attrs == {"steps": 0, "error": "always"}
