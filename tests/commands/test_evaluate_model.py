"""`evaluate MODEL` must give the true figures on whatever labelled images a user brings, or refuse them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from blank_figures import save_blank_figures
from sklearn import metrics
from small_images import write_image

import harness
from harness.commands.verdict.class_matching import match_classes
from harness.commands.verdict.training_record import TRAINING_RECORD
from harness.data.images.labelled import LabelledImages

CLASSES = ("dark", "light <b>", "mid-grey")
BRIGHTNESS = {"dark": 0, "light <b>": 150, "mid-grey": 75}


def scan(class_name, seed, shape=(8, 8)):
    noise = np.random.default_rng(seed).integers(100, size=shape)
    return (noise + BRIGHTNESS[class_name]).astype(np.uint8)


def write_classes(folder, shown_by_name, shape=(8, 8)):
    """Write four new images into each class folder, which show the class that it is mapped to."""
    for position, (name, shown) in enumerate(shown_by_name.items()):
        for number in range(4):
            write_image(f"{folder}/{name}/{number}.png", pixels=scan(shown, [position, number, 1], shape))


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """Train on 30 patients with two images each. Return the images' folder and the search's result."""
    root = tmp_path_factory.mktemp("searched")
    rows = [(f"{number}.png", CLASSES[number // 2 % 3], f"p{number // 2}") for number in range(60)]
    for number, (file, class_name, _) in enumerate(rows):
        write_image(root / "scans" / file, pixels=scan(class_name, number))
    pd.DataFrame(rows, columns=["file", "label", "patient"]).to_csv(root / "scans/labels.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        save_blank_figures(patch)
        result = harness.search(
            root / "scans", "random", retrain_epochs=4, retrain_batch_size=8, out=root / "out"
        )
    return root / "scans", result


@pytest.fixture
def model(searched):
    return searched[1].folder


@pytest.fixture
def evaluate(command, model):
    """Return a function that evaluates the model, and gives the rows of its JSON and its warnings."""

    def run(truth, *options, path=model):
        code, printed, errors = command("evaluate", path, "--truth", truth, *options, "--format", "json")
        assert code == 0, errors
        return pd.DataFrame(json.loads(printed)), errors

    return run


def figure(rows, measure, model="network"):
    (values,) = rows[(rows.model == model) & (rows.measure == measure)][["value", "low", "high"]].to_dict(
        "records"
    )
    return values


def confusion(rows):
    counts = rows[(rows.model == "network") & (rows.measure == "count")]
    return counts.value.to_numpy(int).reshape(3, 3)


def class_sizes(rows):
    return confusion(rows).sum(1).tolist()


def test_on_its_own_folder_a_model_gets_the_verdict_of_its_search(searched, evaluate):
    scans, result = searched
    rows, errors = evaluate(scans)
    record = json.loads((result.folder / "search.json").read_bytes())
    assert "trained or validated on are left out: 48." in errors
    assert confusion(rows).tolist() == record["test"]["confusion"]
    for measure in ("accuracy", "balanced_accuracy", "auc"):
        assert figure(rows, measure) == pytest.approx(record["test"][measure])
        assert figure(rows, measure, "logistic") == pytest.approx(record["logistic"]["test"][measure])
    assert figure(rows, "accuracy", "difference") == pytest.approx(
        record["logistic"]["differences"]["accuracy"]
    )
    # The classes differ only in brightness, so no network can beat logistic regression.
    assert result.logistic_accuracy == result.logistic_balanced_accuracy == 1
    assert any("than logistic regression" in warning for warning in result.warnings)
    assert "than logistic regression" in result.summary.partition("Verdict")[2]


def test_classes_in_another_order_spelling_size_and_colour_give_scikit_learns_figures(evaluate, model):
    shown_by_name = {"MID_GREY": "mid-grey", "Light <B>": "light <b>", "dark": "dark"}
    write_classes("other", shown_by_name, shape=(20, 30, 3))
    write_image("other/dark/mislabelled.png", pixels=scan("light <b>", 99))
    rows, _ = evaluate("other", "--out", "out")
    files = sorted(Path("other").glob("*/*.png"))
    targets = [CLASSES.index(shown_by_name[file.parent.name]) for file in files]
    probabilities = harness.load_model(model).predict(files)
    assert confusion(rows).tolist() == metrics.confusion_matrix(targets, probabilities.argmax(1)).tolist()
    expected_auc = metrics.roc_auc_score(targets, probabilities, multi_class="ovr")
    assert figure(rows, "auc")["value"] == pytest.approx(expected_auc)

    assert list(pd.read_csv("out/verdict.csv").value) == pytest.approx(list(rows.value))
    page = Path("out/verdict.html").read_text(encoding="utf-8")
    assert all(
        words in page for words in ("light &lt;b&gt;", "resized to 8 × 8", "made grey", "exact pixels")
    )
    assert "<b>" not in page


def test_missing_classes_have_no_sensitivity(evaluate, command, model):
    write_classes("two", {"mid-grey": "mid-grey", "dark": "dark"})
    rows, errors = evaluate("two")
    assert class_sizes(rows) == [4, 0, 4]
    assert "No image is of light <b>" in errors
    assert set(rows[rows.measure == "sensitivity"]["class"]) == {"dark", "mid-grey"}

    write_classes("one", {"dark": "dark"})
    rows, errors = evaluate("one")
    assert class_sizes(rows) == [4, 0, 0]
    assert "only the sensitivity" in errors
    assert "auc" not in set(rows.measure)
    code, printed, _ = command("evaluate", model, "--truth", "two", "--truth", "one")
    assert (code, printed.count("Confusion matrix"), printed.count("Verdict")) == (0, 2, 2)


def test_an_unknown_class_is_refused_until_it_is_matched_or_left_out(evaluate, command, model):
    write_classes("other", {"black": "dark", "dark": "dark", "covid": "mid-grey", "mid-grey": "mid-grey"})
    code, _, errors = command("evaluate", model, "--truth", "other")
    assert code == 2
    assert "no class black, covid" in errors
    rows, errors = evaluate("other", "--class", "Black=dark", "--class", "covid=")
    assert class_sizes(rows) == [8, 0, 4]
    assert "covid are left out: 4" in errors
    frame = harness.evaluate(model, Path("other"), classes={"black": "dark", "covid": ""})
    assert list(frame.value) == pytest.approx(list(rows.value))


@pytest.mark.parametrize(
    ("theirs", "own", "is_built_in", "expected"),
    [
        (["0", "1"], ["sick", "well"], False, [0, 1]),
        (["sick", "well"], ["0", "1"], True, [0, 1]),
        (["2", "10"], ["10", "2"], False, [1, 0]),
        (["HER2-", "her2+"], ["HER2+", "her2-"], False, [1, 0]),
        (["Leaf___late-blight", "a - b"], ["a b", "leaf late blight"], False, [1, 0]),
        (["grade_-1", "grade_0"], ["grade 0", "grade 1"], False, None),
        (["sick", "well"], ["0", "1"], False, None),
        (["0", "1"], ["1", "2"], False, None),
        (["0", "1"], ["-1", "1"], False, None),
        (["1", "2"], ["a", "b", "c"], False, None),
    ],
)
def test_numbers_stand_for_classes_only_where_one_reading_is_possible(theirs, own, is_built_in, expected):
    images = LabelledImages("set", None, theirs, [], is_built_in)
    if expected is None:
        with pytest.raises(harness.HarnessError, match="--class"):
            match_classes(images, own, {})
    else:
        assert match_classes(images, own, {})[0] == expected


def test_an_npz_gives_its_test_split_or_else_everything(evaluate):
    def arrays(prefix, count):
        targets = np.arange(count) % 3
        images = np.stack([scan(CLASSES[target], [count, n], (12, 12)) for n, target in enumerate(targets)])
        patients = [f"{prefix}{number}" for number in range(count)]
        return {f"{prefix}_images": images, f"{prefix}_labels": targets, f"{prefix}_patients": patients}

    np.savez("split.npz", **arrays("train", 9), **arrays("test", 6))
    np.savez("test.npz", **arrays("test", 6))
    np.savez("unsplit.npz", **arrays("train", 9), **arrays("val", 3))
    rows, errors = evaluate("split.npz")
    assert class_sizes(rows) == [2, 2, 2]
    assert "0 = dark, 1 = light <b>, 2 = mid-grey" in errors
    assert list(evaluate("test.npz")[0].value) == list(rows.value)
    assert class_sizes(evaluate("unsplit.npz")[0]) == [4, 4, 4]


def test_a_table_may_list_one_class_and_only_test_images_in_one_subfolder(evaluate):
    write_classes("other", {"clinic": "dark"})
    rows = [f"clinic/{number}.png,dark,test" for number in range(4)]
    Path("other/findings.csv").write_text("\n".join(["file,diagnosis,split", *rows]))
    assert class_sizes(evaluate("other")[0]) == [4, 0, 0]


def test_a_patient_with_a_known_image_is_left_out_and_a_known_name_is_pointed_out(searched, evaluate):
    scans, _ = searched
    shutil.copytree(scans, "later")
    write_classes("later", {"new": "dark"})
    table = pd.read_csv("later/labels.csv")
    extra = [(f"new/{number}.png", "dark", f"p{3 * number}") for number in range(4)]
    extra = pd.DataFrame(extra, columns=table.columns)
    pd.concat([table, extra]).to_csv("later/labels.csv", index=False)
    rows, errors = evaluate("later")
    relatives = 16 - sum(class_sizes(rows))  # The search's test has 12 images.
    assert relatives >= 2
    assert f"left out: 48, with {relatives} more" in errors

    Path("later/labels.csv").unlink()
    extra.assign(file=extra.file.str.removeprefix("new/")).to_csv("later/new/labels.csv", index=False)
    rows, errors = evaluate("later/new")
    assert class_sizes(rows) == [4, 0, 0]
    assert len(errors.partition("same names as these: ")[2].partition(".")[0].split(", ")) == relatives


def test_a_model_without_its_own_record_is_judged_with_a_warning(searched, evaluate, command):
    scans, result = searched
    shutil.copy(result.weights, "copy.safetensors")
    rows, errors = evaluate(scans, path="copy.safetensors")
    assert class_sizes(rows) == [20, 20, 20]
    assert set(rows.model) == {"network", "majority"}
    assert "too high" in errors

    with np.load(result.folder / TRAINING_RECORD) as arrays:
        np.savez(TRAINING_RECORD, **dict(arrays) | {"model_hash": arrays["model_hash"] + 1})
    assert "too high" in evaluate(scans, path="copy.safetensors")[1]
    Path(TRAINING_RECORD).write_text("half")
    code, _, errors = command("evaluate", "copy.safetensors", "--truth", scans)
    assert (code, "is damaged" in errors) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["other", "--pairs"], "for scores"),
        (["other", "--class", "dark"], "THEIRS=MODEL_CLASS"),
        (["other", "--class", "darker=dark"], "the images' classes are dark"),
        (["other", "--class", "dark=black"], "no class black"),
        (["other", "--class", "dark="], "leaves out every image"),
        (["other/dark/0.png"], "Give a folder"),
        (["absent"], "unknown data set"),
        (["digits"], "no class 0, 1"),
    ],
)
def test_mistakes_are_refused(command, model, arguments, words):
    write_classes("other", {"dark": "dark"})
    code, _, errors = command("evaluate", model, "--truth", *arguments)
    assert code == 2
    assert words in errors


def test_a_folder_without_a_model_is_named_as_such(command):
    write_classes("other", {"dark": "dark"})
    code, _, errors = command("evaluate", "other", "--truth", "digits")
    assert (code, "has no model.safetensors" in errors) == (2, True)
