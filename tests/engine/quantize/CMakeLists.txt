boxcar_test(quantize_test LABELS engine LINK boxcar_cpu boxcar_quantize)
