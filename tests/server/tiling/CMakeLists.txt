boxcar_test(tiling_test LABELS server LINK boxcar_tiling)
