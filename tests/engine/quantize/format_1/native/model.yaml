format: 1
weights: model.safetensors
