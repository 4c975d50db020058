boxcar_test(runtime_test LABELS engine LINK boxcar_runtime boxcar_cpu)
