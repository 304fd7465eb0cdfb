import pytest
from matplotlib.figure import Figure


@pytest.fixture
def saved_figures(monkeypatch):
    """Capture saved figures by name, writing empty files to avoid the cost of rendering."""
    saved = {}

    def record_figure(figure, path, **options):
        saved[path.stem.rpartition("-")[2]] = figure
        path.touch()

    monkeypatch.setattr(Figure, "savefig", record_figure)
    return saved
