boxcar_test(batching_test LABELS scheduler LINK boxcar_batching)
