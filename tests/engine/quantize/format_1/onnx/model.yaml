format: 1
weights: model.safetensors
box_detections_per_img: 300
box_nms_thresh: 0.7
box_score_thresh: 0.25
channel_order: rgb
image_mean: 0
image_std: 1
interpolation: "opencv-linear"
labels: [red, green, blue]
output_form: yolo
pad_value: 114
rescale_factor: 0.00392156862745098
resize: letterbox
