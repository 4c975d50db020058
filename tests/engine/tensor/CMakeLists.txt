boxcar_test(tensor_test LABELS engine LINK boxcar_tensor)
