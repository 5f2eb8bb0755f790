import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poreloop.daemon.settings import Settings, load_settings, read_settings
from poreloop.errors import PoreloopError
from poreloop.shipped import shipped_config

RIG = '\n[rig]\nkind = "sim"\n'


@pytest.fixture
def typed(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "settings.toml").write_bytes(text.encode(encoding))
        return tmp_path / "settings.toml"

    return write


@pytest.mark.parametrize("name", ["sim-hairpins.toml", "sim-proteins.toml", "ni-axopatch.toml"])
def test_the_shipped_files_load(name):
    assert load_settings(shipped_config(name)).bias_mv


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bias = 1" + RIG, r"bias is not a setting. Did you mean 'bias_mv'\?"),
        (RIG + "noise_ap = 1", r"rig.noise_ap is not a setting. Did you mean 'noise_pa'\?"),
        (RIG + '[rules]\ndoubtful = "ejet"', r"rules.doubtful cannot be 'ejet'. Did you mean 'eject'\?"),
        (RIG + "[rules]\nhold = 5", "rules.hold = 5.*give a number and a unit"),
        (RIG + "[rules]\nmin_confidence = 90", "rules.min_confidence = 90.*<= 1"),
        ('bias_mv = "high"' + RIG, "bias_mv = 'high': Expected float"),
        ("bias_mv = nan" + RIG, "finite"),
        ("bias_mv = 200.01" + RIG, "refused: the cap is ±200 mV"),
        (RIG + "[ejection]\npulse_mv = 250", "ejection: 250 mV is refused"),
        (RIG + '[ejection]\nduration = "1s"', "at most 100 ms"),
        (RIG + '[[schedule]]\nat = "1s"\nbias_mv = -300', "schedule: -300 mV is refused"),
        (RIG + '[[schedule]]\nat = "1s"', "bias_mv"),
        ('[rig]\nkind = "simm"', "Did you mean 'sim'"),
        ('[rig]\nkind = "ni"', "bias_mv is missing"),
        ("", r"\[rig\] table is missing"),
        ('model = "C:\\Users\\me\\m.npz"' + RIG, "single quotes"),
        ("a = " + "[" * 5000, "not valid TOML"),
        (RIG + "[metadata]\n" + 'a."b".' * 10_000 + "a = 1", "line 5.*nested"),
        (RIG + "[metadata]\na = " + "[" * 50 + "]" * 50, "nested"),
        (RIG + "[metadata]\na = " + "9" * 5000, "too long"),
        (RIG + "[metadata]\na = [[" + "9" * 30 + "]]", "Too long for a number"),
        ('bias_mv = "nan"' + RIG, "bias_mv = 'nan': Expected float"),
        ('bias_mv = "1,5"' + RIG, "bias_mv = '1,5': Expected float"),
        ("bias_mv =\xa0120" + RIG, "no-break space"),
        ("[rig]\nkind = “sim”", "left double quotation mark"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_is_named(typed, text, message):
    with pytest.raises(PoreloopError, match=message):
        load_settings(typed(text))


def test_every_problem_is_listed_in_one_pass(typed):
    text = 'bias_mv = 900\nblok = "1ms"' + RIG + 'rate_hz = "fast"\n[limits]\nmembrane = "glass"'
    assert len(read_settings(typed(text))[1]) == 4


def test_a_file_from_notepad_in_another_letter_case_is_the_same_file(typed):
    clean = load_settings(
        typed("bias_mv = 300" + RIG + '[limits]\nmembrane = "sin"\n[rules]\nkeep = ["9GC"]\nhold = "2s"')
    )
    other = 'Bias_mV = 300\r\n[Rig]\r\nKind = "SIM"\r\n[limits]\r\nmembrane = "SiN"\r\n'
    other += '[rules]\r\nkeep = "9GC"\r\nhold = "2 S"'
    assert load_settings(typed(other, "utf-8-sig")) == clean


def test_quoted_and_pasted_values_are_the_plain_ones(typed):
    clean = load_settings(typed("bias_mv = -120\narmed = false" + RIG + '[ejection]\nretries = 2\nduration = "2ms"'))
    pasted = 'bias_mv = "−120\xa0"\narmed = "False"\n[rig]\nkind = "sim\xa0"\n'
    pasted += '[ejection]\nretries = "2"\nduration = "2\xa0ms"'
    assert load_settings(typed(pasted)) == clean


def test_paths_are_relative_to_the_file(typed, tmp_path):
    assert load_settings(typed('model = "m.npz"' + RIG)).model == str(tmp_path / "m.npz")


_KEYS = st.sampled_from([*Settings.__struct_fields__, "kind", "at", "keep", "hold", "path", "mixture", "database", "x"])
_VALUES = st.recursive(
    st.sampled_from(["1", "-1", "0", "1e999", "true", '"sim"', '"replay"', '"1s"', '""', "2020-01-01", "9" * 30]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(_KEYS, inner, max_size=3).map(
            lambda d: "{" + ", ".join(f"{k} = {v}" for k, v in d.items()) + "}"
        )
    ),
)


@settings(max_examples=300)
@given(st.dictionaries(_KEYS, _VALUES, max_size=4))
def test_any_toml_gives_settings_and_a_list_of_problems(tmp_path_factory, table):
    path = tmp_path_factory.getbasetemp() / "fuzz.toml"
    path.write_text("\n".join(f"{key} = {value}" for key, value in table.items()))
    found, problems = read_settings(path)
    assert isinstance(found, Settings)
    assert "x" not in table or any("x is not a setting" in problem for problem in problems)
