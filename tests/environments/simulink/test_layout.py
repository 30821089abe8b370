import io
import zipfile

import pytest

from environments.simulink import layout
from environments.simulink.delivery import delivered
from environments.simulink.layout import read_layout
from orchestrator import File, Inputs, Output
from tests.support.machine import outside_data


def parameters(**values):
    return "".join(f'<P Name="{name}">{value}</P>' for name, value in values.items())


def block(sid, x, y, inside="", **more):
    return f'<Block SID="{sid}">{parameters(Position=[x, y, x + 20, y + 20], **more)}{inside}</Block>'


def line(source, target, inside="", **more):
    return f"<Line>{parameters(Src=f'{source}#out:1', Dst=f'{target}#in:1', **more)}{inside}</Line>"


def slx(**parts):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(f"simulink/{'systems/' * name.startswith('system')}{name}.xml", text)
    return content.getvalue()


def model(system):
    defaults = '<BlockParameterDefaults><Block BlockType="Gain"/></BlockParameterDefaults>'
    return slx(blockdiagram=f"<Model>{defaults}<System>{system}</System></Model>")


CORNERS = block(1, 0, 0) + block(2, 0, 100) + block(3, 200, 0) + block(4, 200, 100)
CROSSED = CORNERS + line(1, 4) + line(2, 3)
BRANCH = f"<Branch>{parameters(Points='[0, 150; 100, 0]')}</Branch>"


def wire(connect, **branch):
    """A Simscape line from block 1 to a junction at (45, 10), which block 4 joins from its own port."""
    joined = f'<Branch ConnectType="{connect}">{parameters(Src="4#lconn:1", **branch)}</Branch>'
    return f'<Line LineType="Connection">{parameters(Src="1#rconn:1", Points="[20, 0]")}{joined}</Line>'


@pytest.mark.parametrize(
    ("system", "expected"),
    [
        (CORNERS + line(1, 3) + line(2, 4), (4, 0, 0)),
        (CROSSED, (4, 0, 1)),
        (CORNERS + line(1, 3, Points="[20, 0; 0, 150; 50, 0; 0, -150]") + line(2, 4), (4, 0, 2)),
        (CORNERS + line(1, 3, BRANCH, Points="[20, 0]") + line(2, 4), (4, 0, 1)),
        (CORNERS + wire("DEST_DEST") + line(2, 3), (4, 0, 1)),
        (CORNERS + wire("DEST_DEST", Points="[0, 60; -200, 0; 0, -160]") + line(2, 3), (4, 0, 0)),
        (block(1, 0, 0) + block(2, 10, 10) + block(3, 20, -10) + line(1, 99), (3, 1, 0)),
    ],
)
def test_small_diagrams_have_their_known_figures(system, expected):
    assert read_layout(model(system)) == expected


def test_both_storage_layouts_agree_and_subsystems_are_measured_apart():
    nested = model(block(9, 0, 0, f"<System>{CROSSED}</System>"))
    root = block(9, 0, 0, '<System Ref="system_9"/>')
    split = slx(
        blockdiagram='<Model><System Ref="system_root"/></Model>',
        system_root=f"<System>{root}</System>",
        system_9=f"<System>{CROSSED}</System>",
    )
    assert read_layout(nested) == read_layout(split) == (5, 0, 1)


def test_damaged_and_huge_files_have_no_figures(monkeypatch):
    entity = '<!DOCTYPE a [<!ENTITY b "c">]><System>&b;</System>'
    for content in (b"text", model(CROSSED)[:-30], slx(), slx(blockdiagram="<System>"), slx(blockdiagram=entity)):
        assert read_layout(content) is None
    assert read_layout(model(" " * layout.MOST_BYTES)) is None
    monkeypatch.setattr(layout, "MOST_PAIRS", 100)
    assert read_layout(model(block(1, 0, 0) * 20)) is None


def test_delivery_reports_the_figures_and_passes_without_them():
    def metrics(content):
        outputs = {"generate": Output(files={"m.slx": File.of(content)})}
        result = delivered(Inputs(outputs=outputs, hidden={"model": "m.slx", "files": {}}, settings={}))
        assert isinstance(result, Output)
        return result.metrics

    assert metrics(model(CROSSED)) == {"layout_blocks": 4, "layout_overlaps": 0, "layout_crossings": 1}
    assert metrics(b"damaged") == {}


def test_real_models_from_five_releases_are_read():
    found = {path.name[:6]: read_layout(path.read_bytes()) for path in outside_data("slx").glob("*.slx")}
    blocks = {release: each.blocks for release, each in found.items()}
    assert blocks == {"R2012b": 6, "R2016b": 10, "R2022a": 21, "R2024a": 34, "R2025b": 41}
    # The R2024a model has many feedback lines across the whole diagram.
    assert found["R2012b"][1:] == (0, 0)
    assert found["R2024a"].crossings > 20
