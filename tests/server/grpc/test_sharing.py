from support.server import wait_until


def test_a_flood_on_one_model_does_not_keep_another_waiting(narrow_server, cells):
    flood = narrow_server.start_detects(cells, 40, model="slow")
    wait_until(lambda: sum(call.done() for call in flood) >= 15)
    assert narrow_server.detect(cells, model="quick").detections
    assert sum(not call.done() for call in flood) > 12
    for call in flood:
        call.cancel()
    wait_until(lambda: narrow_server.in_progress() == 0)


def test_an_urgent_request_overtakes_its_models_queue(narrow_server, cells):
    usual = narrow_server.start_detects(cells, 20, model="slow")
    wait_until(lambda: narrow_server.in_progress() >= 16)
    assert narrow_server.detect(cells, model="slow", priority=1).detections
    assert narrow_server.http("POST", "/v1/models/slow/detect?priority=1", cells).status == 200
    assert sum(not call.done() for call in usual) > 8
    for call in usual:
        call.cancel()
    wait_until(lambda: narrow_server.in_progress() == 0)
