import io

import pytest
from PIL import Image
from support.page import Page
from support.server import pb, wait_until
from support.watching import SMALL_INPUT, serve_cameras

KEY = "page-0123456789abcdef"
# One step of the page's own thread, so nothing changes meanwhile.
VIEWS = """return [...document.querySelectorAll('.camera')].map((view) => {
  const canvas = view.querySelector('.frame');
  const all = canvas.getBoundingClientRect();
  const boxes = [...view.querySelectorAll('.box')].reverse().filter((box) => box.offsetParent);
  return {
    name: view.querySelector('strong').textContent,
    state: view.querySelector('.state').textContent,
    frame: Number(view.dataset.frame ?? -1),
    details: !view.querySelector('canvas.layer').hidden,
    corner: [...canvas.getContext('2d').getImageData(4, 4, 1, 1).data].slice(0, 3),
    boxes: boxes.map((box) => {
      const {left, top, right, bottom} = box.getBoundingClientRect();
      const corners = [left - all.left, top - all.top, right - all.left, bottom - all.top];
      return [box.textContent, corners.map((at) => at * canvas.width / all.width)];
    }),
  };
});"""


def marked(photo, grey, size=(640, 480)):
    """As a JPEG, with a corner that tells which it is."""
    image = Image.open(photo).resize(size)
    image.paste((grey,) * 3, (0, 0, 16, 16))
    image.save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def first_view(page, condition):
    return wait_until(lambda: [view for view in page.script(VIEWS)[:1] if condition(view)])[0]


@pytest.fixture(scope="module")
def watched(served_models, vga_photos):
    frames = [marked(vga_photos[0], 0)] * 3 + [marked(vga_photos[1], 255)] * 3
    with serve_cameras(served_models / "quick", {"door": frames}, *SMALL_INPUT, fps=5) as running:
        yield running


def test_each_picture_has_its_own_boxes_and_ids(browser, watched):
    call = watched.stub.Watch(pb.WatchRequest(track=True, pictures=True), timeout=120)
    call.initial_metadata()
    page = Page(browser, watched.url)
    for grey in 0, 255, 0:
        view = first_view(
            page, lambda v, grey=grey: abs(v["corner"][0] - grey) < 30 and "#" in str(v["boxes"])
        )
        reply = next(r for r in call if r.frame == view["frame"] and not r.error)
        assert abs(Image.open(io.BytesIO(reply.picture)).getpixel((4, 4))[0] - grey) < 30
        for (label, corners), found in zip(view["boxes"], reply.detections, strict=True):
            name = f"{found.label} #{found.track_id}" if found.track_id else found.label
            assert label == f"{name} {found.score:.2f}"
            # A box is at least as large as its border.
            assert corners == pytest.approx(list(found.box), abs=5)
    call.cancel()
    # Reading the canvas, as this test does, earns a warning.
    assert [line for line in browser.get_log("browser") if "readback" not in line["message"]] == []


def test_a_camera_that_is_down_shows_why_and_no_boxes(browser, watched):
    def reason():
        return watched.http("GET", "/v1/cameras").json()["cameras"][0].get("error")

    page = Page(browser, watched.url)
    first_view(page, lambda view: view["boxes"])
    watched.cameras["door"].drop(refuse=True)
    view = first_view(page, lambda view: reason() and reason() in view["state"])
    watched.cameras["door"].resume()
    assert not view["boxes"]
    first_view(page, lambda view: view["boxes"] and "frames a second" in view["state"])


def test_it_stops_watching_while_hidden_or_paused(browser, watched):
    def wait_for_watchers(count):
        wait_until(lambda: watched.metric("boxcar_camera_watchers") == count)

    page = Page(browser, watched.url)
    first_view(page, lambda view: view["boxes"])
    for count in 0, 1:
        page["pause"].click()
        wait_for_watchers(count)
    own = browser.current_window_handle
    browser.switch_to.new_window("tab")
    wait_for_watchers(0)
    browser.close()
    browser.switch_to.window(own)
    wait_for_watchers(1)


def test_a_browsers_own_event_source_reads_the_events(browser, watched):
    Page(browser, watched.url)
    event = browser.execute_async_script(
        """const source = new EventSource('v1/cameras/door/events');
        source.onmessage = ({data}) => { source.close(); arguments[0](JSON.parse(data)); };"""
    )
    assert event["source"] == "door"


@pytest.mark.long
def test_sixteen_cameras_show_with_masks_behind_a_key(browser, detail_models, vga_photos, tmp_path):
    count = 16
    (keys := tmp_path / "keys").write_text(KEY)
    frames = {f"camera-{n}": [marked(vga_photos[0], 15 * n, (320, 240))] for n in range(count)}
    with serve_cameras(detail_models["seg"], frames, "--api-keys", keys, fps=2) as server:
        page = Page(browser, server.url)
        page.wait_for("state", "Needs a key")
        page["key"].send_keys(KEY, "\n")
        wait_until(lambda: sum(bool(view["boxes"]) for view in page.script(VIEWS)) == count)
        views = page.script(VIEWS)
        assert [view["name"] for view in views] == list(frames)
        assert [round(view["corner"][0] / 15) for view in views] == list(range(count))
        assert all(view["details"] for view in views)
        page.show(vga_photos[0])  # The browser still has a connection to spare.

        keys.write_text("other-0123456789abcdef")
        assert not first_view(page, lambda view: "key" in view["state"])["boxes"]
        keys.write_text(KEY)
        first_view(page, lambda view: view["boxes"])
