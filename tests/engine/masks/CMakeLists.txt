boxcar_test(masks_test LABELS engine LINK boxcar_masks)
