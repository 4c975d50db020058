boxcar_test(passes_test LABELS engine LINK boxcar_passes boxcar_reference)
