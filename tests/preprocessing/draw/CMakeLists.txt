boxcar_test(draw_test LABELS preprocessing LINK boxcar_draw)
