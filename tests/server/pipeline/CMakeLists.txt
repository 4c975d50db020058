boxcar_test(pipeline_test LABELS server LINK boxcar_pipeline boxcar_cpu boxcar_draw)
