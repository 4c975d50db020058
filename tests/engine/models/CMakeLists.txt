boxcar_test(models_test LABELS engine LINK boxcar_models boxcar_cpu)
