import functools
import json
import math
import operator

import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels.envs import transport


@pytest.fixture
def path(tmp_path):
    return tmp_path / "récompense trouvée.json"


@pytest.mark.parametrize(
    "reward",
    [
        rk.Reward(),
        transport.EVENT_SPACE,
        rk.Reward({"ü": rk.Potential(math.sqrt, np.float32(0.5), offset=-1)}, env_weight=0),
        rk.Reward({"a": rk.Bonus(rk.Info("x", 0.0), rk.Choice([1, 2]), rk.Range(0.1, 1, True))}),
        rk.Reward(per_agent={"red_*": rk.Reward({"d": rk.Difference()})}),
        rk.Reward({name: rk.Feature(abs) for name in ("type", "low", "import", "choice")}),
        rk.Reward({"import": rk.FirstActive({"unbound": rk.Feature(abs)}, scale=round)}),
    ],
)
def test_a_saved_reward_loads_whole(reward, path):
    reward.save(path)
    assert rk.Reward.load(path) == reward


def test_a_partial_keeps_its_arguments(path):
    rk.Reward({"a": rk.Feature(functools.partial(operator.mul, 3))}).save(path)
    assert rk.Reward.load(path).terms["a"].fn(2) == 6


def test_a_lambda_keeps_its_parameters_and_says_how_to_rebind_it(path):
    rk.Reward({"near": rk.Potential(lambda s: 1, weight=0.25)}).save(path)
    with pytest.raises(rk.InputError, match=r"functions=\{'near.fn'"):
        rk.Reward.load(path)
    for key in ("near", "near.fn"):
        assert rk.Reward.load(path, functions={key: abs}).terms["near"] == rk.Potential(abs, 0.25)


def test_a_function_may_be_given_for_a_term_that_the_study_switched_off(path):
    rk.Reward({"near": rk.Potential(abs)}).save(path)
    assert rk.Reward.load(path, functions={"far": round}) == rk.Reward({"near": rk.Potential(abs)})


def test_a_byte_order_mark_and_crlf_change_nothing(path):
    transport.EVENT_SPACE.save(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert rk.Reward.load(path) == transport.EVENT_SPACE


def saved(**term):
    return json.dumps({"format": 1, "reward": {"type": "Reward", "terms": {"a": term}}})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 1,\n "reward": }', "not valid JSON.*line 2"),
        ('{"format": 2}', "newer format 2"),
        ("[]", "not a reward-kernels file"),
        ('{"format": 1}', "holds no reward"),
        ("[" * 100_000, "nested too deeply"),
        (saved(type="Featur"), "Did you mean 'Feature'"),
        (saved(type="Feature"), "a: Feature needs the key 'fn'"),
        (saved(type="Feature", fn="math:sqrt", wieght=1), "Did you mean 'weight'"),
        (saved(type="Feature", fn="no_such_module:f"), r"a\.fn: Cannot import"),
        (saved(type="subprocess:Popen"), "Unknown type"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_names_itself_and_the_cause(text, cause, path):
    path.write_text(text)
    with pytest.raises(rk.InputError, match=cause) as caught:
        rk.Reward.load(path)
    assert path.name in str(caught.value)
