"""`people --html` and `forget --sample`."""

import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from face_svm_ros.cli import main


@pytest.fixture
def run_cli(gallery_path):
    def run_cli(*arguments, exit_code=0):
        arguments = [*map(str, arguments), "--gallery", str(gallery_path)]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    return run_cli


def test_page_is_private_escapes_text_and_finds_the_sample_to_forget(
    run_cli, enroller, tmp_path, grace_embedding, eileen_embedding, perturb_embedding
):
    name, path = "Zoë <script>alert(1)</script>", tmp_path / "audit.html"
    views = [perturb_embedding(grace_embedding, 0.8, seed) for seed in (1, 2)]
    sources = ['<img src="x">.jpg', "a.jpg", "b.jpg"]
    enroller.add_embeddings(name, [eileen_embedding, *views], force=True, sources=sources)
    enroller.add_embeddings("Ann", [grace_embedding], force=True)
    people = enroller.classifiers.snapshot.people
    path.touch(0o644)
    run_cli("people", "--html", path)
    page = path.read_text()
    assert path.stat().st_mode & 0o777 == 0o600
    assert "<script" not in page and "Zoë &lt;script&gt;" in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    pairs, samples = page.split("<h2>Samples</h2>")
    assert "Ann" in pairs and "Zoë" in pairs
    first_figure, *other_figures = samples.split("<figure")[1:]
    assert "Outlier" in first_figure and "&lt;img src=" in first_figure and "UTC" in first_figure
    assert len(other_figures) == 3 and "Outlier" not in "".join(other_figures)

    sample_id = re.search(r"<code>(\d+)", first_figure)[1]
    assert "has no sample" in run_cli("forget", "Ann", "--sample", sample_id, exit_code=1)
    run_cli("forget", name, "--sample", sample_id)
    assert run_cli("people") == f"Ann\t1\n{name}\t2\n"
    assert eileen_embedding.face.encode()[0][100:200] not in enroller.file.path.read_bytes()
    enroller.classifiers.refresh()
    assert enroller.classifiers.snapshot.people == people  # The first sample gave the id.
    assert not enroller.classifiers.snapshot.match_embedding(eileen_embedding.vector).person


def test_released_gallery_is_audited_and_keeps_a_last_sample(run_cli, gallery_path, tmp_path):
    shutil.copy(Path(__file__).parents[1] / "recognition/released/gallery.db", gallery_path)
    run_cli("people", "--html", tmp_path / "audit.html")
    page = (tmp_path / "audit.html").read_text()
    assert page.count("<figure") == 3 and page.count("not recorded") == 6
    sample_id = re.search(r"Eileen Collins</bdi> <small>.*?<code>(\d+)", page, re.DOTALL)[1]
    output = run_cli("forget", "Eileen Collins", "--sample", sample_id, exit_code=1)
    assert "the only enrolled sample" in output
    assert "ends in .html" in run_cli("people", "--html", gallery_path, exit_code=1)
    run_cli("forget", exit_code=2)
    assert run_cli("people") == "Eileen Collins\t1\nGrace Hopper\t2\n"


def test_empty_gallery_has_a_page(run_cli, tmp_path):
    run_cli("people", "--html", tmp_path / "audit.html")
    assert "Nobody is enrolled" in (tmp_path / "audit.html").read_text()
