boxcar_test(base_test LABELS engine LINK boxcar_base)
