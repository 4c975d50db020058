# Served as /openapi.json. A test keeps it and the routes alike.
openapi: "3.0.3"
info:
  title: Boxcar
  version: "1"
  description: >-
    Images in, boxes out. /v1 is Boxcar's own API, and /v2 is the Open Inference Protocol with
    Triton's extensions. /v1/vision, /predictions and /models answer the clients of DeepStack,
    TorchServe and Hugging Face. Any request may have the headers X-Request-Id and traceparent, and every
    response has X-Request-Id. A key is needed only if the server has --api-keys.
  license: {name: Apache-2.0}
security: [{bearer: []}, {header: []}, {}]

paths:
  /v1/models/{model}/detect:
    parameters: [&model {$ref: "#/components/parameters/model"}]
    post:
      summary: Find the objects in one image
      parameters: &options
        - {name: threshold, in: query, description: Replaces the model's, schema: {type: number, minimum: 0, maximum: 1}}
        - {name: nms_threshold, in: query, description: Drops a box that overlaps a better one of its class by more than this. Replaces the model's; a model without NMS refuses it, schema: &fraction {type: number, minimum: 0, maximum: 1}}
        - {name: labels, in: query, description: Keeps only these classes; names or ids, explode: false, schema: {type: array, items: {type: string}}}
        - {name: max_detections, in: query, description: Keeps only the best few, schema: {type: integer, minimum: 0}}
        - {name: masks, in: query, description: For a model that has masks; none skips the work, schema: &masks {type: string, enum: [rle, polygons, none], default: rle}}
        - {name: tile, in: query, description: Detects in tiles of this many pixels a side and merges them; 0 is no tiles. Replaces the model's, schema: &tile {type: integer, minimum: 0}}
        - {name: tile_overlap, in: query, description: The share of a tile that the next one covers too. Replaces the model's, schema: &tile_overlap {type: number, minimum: 0, maximum: 0.9, default: 0.2}}
        - {name: id, in: query, description: Comes back as source, schema: {type: string}}
        - {name: timeout, in: query, description: In seconds, schema: {type: number}}
        - {name: priority, in: query, description: From 1 (first) to 9; 0 counts as 5, schema: {type: integer, minimum: 0}}
        - {name: pixel_format, in: query, description: For a body of raw pixels, schema: {type: string, enum: [rgb, bgr, gray]}}
        - {name: width, in: query, description: For a body of raw pixels, schema: {type: integer}}
        - {name: height, in: query, description: For a body of raw pixels, schema: {type: integer}}
      requestBody:
        required: true
        description: A JPEG, PNG, WebP, GIF, BMP, TIFF, HEIC or AVIF file, or raw pixels.
        content:
          application/octet-stream: {schema: &file {type: string, format: binary}}
          multipart/form-data:
            schema:
              description: One file, under any name. Each of the query's parameters may be a field too.
              type: object
              required: [image]
              properties: {image: *file, threshold: *fraction, labels: {type: string, description: With commas between them}}
      responses:
        "200": {description: Best score first, content: {application/json: {schema: {$ref: "#/components/schemas/Detections"}}}}
        default: &error {$ref: "#/components/responses/error"}
  /v1/models:
    get:
      summary: The models that are being served
      responses:
        "200": {description: The models, content: {application/json: {schema: {$ref: "#/components/schemas/Models"}}}}
        default: *error
  /v1/cameras:
    get:
      summary: The cameras that the operator named
      responses:
        "200": {description: The cameras, content: {application/json: {schema: {$ref: "#/components/schemas/Cameras"}}}}
        default: *error
  /v1/cameras/{camera}/events:
    parameters: [{name: camera, in: path, required: true, schema: {type: string}}]
    get:
      summary: One camera's results, as they come
      parameters: &watching
        - {name: track, in: query, description: Asks for track_id, schema: {type: boolean, default: false}}
        - {name: pictures, in: query, description: Asks for picture, schema: {type: boolean, default: false}}
      responses: &events
        "200":
          description: >-
            Server-sent events, each with one Frame as its data. A slow client loses old ones. If the
            server ends the stream, a last event named "end" has {"error": "..."}.
          content: {text/event-stream: {schema: {$ref: "#/components/schemas/Frame"}}}
        default: *error
  /v1/cameras/events:
    get: {summary: Every camera's results in one stream, parameters: *watching, responses: *events}
  /v1/status:
    get:
      summary: The queue and the cores at this moment
      responses:
        "200": {description: The status, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: *error

  /v1/vision/detection:
    post: &deepstack
      summary: DeepStack's and CodeProject.AI's detection
      description: Without a model in the path, it uses --deepstack-model, or the only one.
      parameters: *options
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema:
              type: object
              required: [image]
              properties:
                image: *file
                min_confidence: {type: number, minimum: 0, maximum: 1, description: "Without it, the best 20 boxes over 0.4"}
                api_key: {type: string, description: In place of a key in a header}
      responses:
        "200": {description: Best score first, content: {application/json: {schema: {$ref: "#/components/schemas/DeepStackPredictions"}}}}
        default: &deepstack_error {$ref: "#/components/responses/deepstack_error"}
  /v1/vision/custom/{model}: {parameters: [*model], post: *deepstack}
  /v1/vision/custom/list:
    get: &custom_models
      summary: The names that /v1/vision/custom takes
      responses:
        "200":
          description: The names
          content:
            application/json:
              schema: {type: object, required: [success, models], properties: {success: {type: boolean}, models: {type: array, items: {type: string}}}}
        default: *deepstack_error
    post: *custom_models
  /predictions/{model}:
    parameters: [*model]
    post: &torchserve
      summary: TorchServe's object detector
      parameters: *options
      requestBody:
        required: true
        content:
          application/octet-stream: {schema: *file}
          multipart/form-data: {schema: {type: object, required: [data], properties: {data: *file}}}
      responses:
        "200": {description: Scores of 0.5 and up, content: {application/json: {schema: {$ref: "#/components/schemas/TorchServePredictions"}}}}
        default: {$ref: "#/components/responses/torchserve_error"}
    put: *torchserve
  /predictions/{model}/{version}:
    parameters: [*model, {name: version, in: path, required: true, description: Such as 1 or 1.0, schema: {type: string}}]
    post: *torchserve
    put: *torchserve
  /ping:
    get:
      summary: TorchServe's health check
      security: []
      responses:
        "200": &ping
          description: Healthy while the server takes requests
          content: {application/json: {schema: {type: object, required: [status], properties: {status: {type: string, enum: [Healthy, Unhealthy]}}}}}
        "503": *ping
  /models/{model}:
    parameters: [*model]
    post: &hugging_face
      summary: Hugging Face's object detection
      parameters: *options
      requestBody:
        required: true
        content:
          application/octet-stream: {schema: *file}
          application/json:
            schema:
              type: object
              required: [inputs]
              properties:
                inputs: {type: string, format: byte}
                parameters: {type: object, properties: {threshold: {type: number, minimum: 0, maximum: 1, default: 0.5}}}
      responses:
        "200": {description: Best score first, content: {application/json: {schema: {$ref: "#/components/schemas/HuggingFacePredictions"}}}}
        default: *error
  /models/{owner}/{model}:
    parameters: [{name: owner, in: path, required: true, description: It is ignored, schema: {type: string}}, *model]
    post: *hugging_face

  /healthz: &live
    get:
      summary: Whether the server is alive
      security: []
      responses: &object
        "200": {description: Success, content: {application/json: {schema: {type: object}}}}
        default: *error
  /readyz: &ready
    get: {summary: Whether the server takes requests, security: [], responses: *object}
  /metrics:
    get:
      summary: Prometheus's metrics
      responses:
        "200": {description: The text format, content: {text/plain: {schema: {type: string}}}}
        default: *error
  /:
    get:
      summary: A page to try the models in
      security: []
      responses: {"200": {description: The page, content: {text/html: {schema: {type: string}}}}}
  /openapi.json:
    get: {summary: This document, security: [], responses: *object}

  /v2:
    get: {summary: "The server's name, version and extensions", responses: *object}
  /v2/health/live: *live
  /v2/health/ready: *ready
  /v2/models/{model}:
    parameters: &by_name [*model]
    get: &metadata
      summary: A model's inputs and outputs
      responses:
        "200": {description: Its metadata, content: {application/json: {schema: {$ref: "#/components/schemas/Metadata"}}}}
        default: *error
  /v2/models/{model}/ready:
    parameters: *by_name
    get: &model_ready {summary: Whether a model is being served, responses: *object}
  /v2/models/{model}/config:
    parameters: *by_name
    get: &config {summary: A model's configuration as Triton describes one, responses: *object}
  /v2/models/{model}/stats:
    parameters: *by_name
    get: &stats {summary: A model's counts and times, responses: *object}
  /v2/models/{model}/infer:
    parameters: *by_name
    post: &infer
      summary: Run a model
      description: >-
        A detector takes the input "image", and gives boxes, scores, label_ids, labels and counts,
        and if it has them, masks, polygons, keypoints and rotated_boxes. Any other graph takes and gives its own tensors.
      parameters:
        - name: Inference-Header-Content-Length
          in: header
          description: The length of the JSON, if tensors' bytes follow it. 0 means one bare tensor.
          schema: {type: integer, minimum: 0}
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/InferRequest"}}
          application/octet-stream: {schema: {type: string, format: binary}}
      responses:
        "200":
          description: With binary outputs, Inference-Header-Content-Length is the JSON's length.
          content:
            application/json: {schema: {$ref: "#/components/schemas/InferResponse"}}
            application/octet-stream: {schema: {type: string, format: binary}}
        default: *error
  /v2/models/{model}/versions/{version}:
    parameters: &by_version [*model, {name: version, in: path, required: true, schema: {type: integer}}]
    get: *metadata
  /v2/models/{model}/versions/{version}/ready: {parameters: *by_version, get: *model_ready}
  /v2/models/{model}/versions/{version}/config: {parameters: *by_version, get: *config}
  /v2/models/{model}/versions/{version}/stats: {parameters: *by_version, get: *stats}
  /v2/models/{model}/versions/{version}/infer: {parameters: *by_version, post: *infer}
  /v2/models/stats:
    get: {summary: Every model's counts and times, responses: *object}

  /v2/repository/index:
    post:
      summary: Every version, and why it is not served
      requestBody:
        content: {application/json: {schema: {type: object, properties: {ready: {type: boolean}}}}}
      responses:
        "200": {description: A row for each, content: {application/json: {schema: {$ref: "#/components/schemas/Index"}}}}
        default: *error
  /v2/repository/models/{model}/load:
    parameters: *by_name
    post: {summary: Serve a model's newest version; needs --allow-model-changes, responses: *object}
  /v2/repository/models/{model}/unload:
    parameters: *by_name
    post: {summary: Stop serving a model; needs --allow-model-changes, responses: *object}

  /v2/systemsharedmemory/status: &regions
    get: &no_regions
      summary: There is no shared memory, so this is empty
      responses:
        "200": {description: No regions, content: {application/json: {schema: {type: array, items: {}, maxItems: 0}}}}
        default: *error
  /v2/systemsharedmemory/unregister: &unregister_all
    post: &unregister {summary: Does nothing, responses: *object}
  /v2/systemsharedmemory/region/{region}/status: &region_status
    parameters: &by_region [{name: region, in: path, required: true, schema: {type: string}}]
    get: *no_regions
  /v2/systemsharedmemory/region/{region}/unregister: &unregister_region {parameters: *by_region, post: *unregister}
  /v2/systemsharedmemory/region/{region}/register: &register
    parameters: *by_region
    post: {summary: Always refused, responses: {"415": *error}}
  /v2/cudasharedmemory/status: *regions
  /v2/cudasharedmemory/unregister: *unregister_all
  /v2/cudasharedmemory/region/{region}/status: *region_status
  /v2/cudasharedmemory/region/{region}/unregister: *unregister_region
  /v2/cudasharedmemory/region/{region}/register: *register
  /v2/trace/setting:
    get: &trace {summary: Triton's tracing is off and cannot be turned on, responses: *object}
    post: *trace
  /v2/models/{model}/trace/setting: {parameters: *by_name, get: *trace, post: *trace}
  /v2/logging:
    get: &logging {summary: The log's settings can be read and not changed, responses: *object}
    post: *logging

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    header: {type: apiKey, in: header, name: X-API-Key}
  parameters:
    model: {name: model, in: path, required: true, schema: {type: string}}
  responses:
    error:
      description: >-
        400 a wrong request, 401 no key, 403 not allowed, 404 no such model or camera, 413 too large, 415 not
        supported, 429 full for now, 503 starting or stopping, 504 too late.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties: {error: {type: string, description: The cause and the cure}}
    deepstack_error:
      description: With the same statuses as any other error.
      content:
        application/json:
          schema:
            type: object
            required: [success, error, code]
            properties: {success: {type: boolean, enum: [false]}, error: {type: string}, code: {type: integer}}
    torchserve_error:
      description: With the same statuses as any other error.
      content:
        application/json:
          schema:
            type: object
            required: [code, type, message]
            properties: {code: {type: integer}, type: {type: string}, message: {type: string}}
  schemas:
    Detections:
      type: object
      required: [source, width, height, detections, model, timings, model_version, request_id]
      properties:
        source: &string {type: string}
        width: &integer {type: integer}
        height: *integer
        detections: &detections
          type: array
          items:
            type: object
            required: [box, score, label_id, label]
            properties:
              box:
                description: x1, y1, x2, y2, in pixels of the upright original.
                type: array
                minItems: 4
                maxItems: 4
                items: &number {type: number}
              score: *number
              label_id: *integer
              label: *string
              mask:
                description: COCO's compressed RLE, as pycocotools.mask.decode reads it.
                type: object
                required: [size, counts]
                properties:
                  size: {description: The image's height and width., type: array, minItems: 2, maxItems: 2, items: *integer}
                  counts: *string
              polygons:
                description: In place of mask, if asked for. Each is x1, y1, x2, y2 and so on.
                type: array
                items: {type: array, items: *number}
              keypoints:
                description: In the model's order. Each is x, y and a score.
                type: array
                items: {type: array, minItems: 3, maxItems: 3, items: *number}
              rotated_box:
                description: The centre's x and y, the width, the height and radians. box is the upright one around it.
                type: array
                minItems: 5
                maxItems: 5
                items: *number
              track_id: {type: integer, minimum: 1, description: In a camera's tracked frames. Absent until the track is confirmed.}
        model: *string
        timings:
          type: object
          properties: {queue_ms: *number, decode_ms: *number, preprocess_ms: *number, inference_ms: *number, postprocess_ms: *number, total_ms: *number}
        model_version: *integer
        request_id: *string
    DeepStackPredictions:
      type: object
      required: [success, predictions]
      properties:
        success: {type: boolean}
        predictions:
          type: array
          items:
            type: object
            required: [label, confidence, x_min, y_min, x_max, y_max]
            properties: {label: *string, confidence: *number, x_min: *integer, y_min: *integer, x_max: *integer, y_max: *integer}
        count: *integer
        moduleId: *string
        inferenceMs: *integer
        processMs: *integer
        analysisRoundTripMs: *integer
    TorchServePredictions:
      type: array
      items:
        description: Its other key is the label, whose value is x1, y1, x2, y2.
        type: object
        required: [score]
        properties: {score: *number}
        additionalProperties: {type: array, minItems: 4, maxItems: 4, items: *number}
    HuggingFacePredictions:
      type: array
      items:
        type: object
        required: [score, label, box]
        properties:
          score: *number
          label: *string
          box:
            type: object
            required: [xmin, ymin, xmax, ymax]
            properties: {xmin: *integer, ymin: *integer, xmax: *integer, ymax: *integer}
    Frame:
      description: It has width, height and detections, or else error.
      type: object
      required: [source, frame, time]
      properties:
        source: {type: string, description: The camera's name}
        frame: {type: integer, description: From 0. Frames that were passed over leave gaps.}
        time: {type: number, description: In seconds from the camera's first frame}
        width: *integer
        height: *integer
        detections: *detections
        error: {type: string, description: Why the camera is down or the frame failed}
        picture: {type: string, format: byte, description: A JPEG of the frame. It may be smaller than width by height.}
    Cameras:
      type: object
      required: [cameras]
      properties:
        cameras:
          type: array
          items:
            type: object
            required: [name, model, connected]
            properties:
              name: *string
              model: *string
              connected: {type: boolean, description: Whether frames are coming}
              error: {type: string, description: Why they are not}
    Models:
      type: object
      required: [models]
      properties:
        models:
          type: array
          items:
            type: object
            properties:
              name: *string
              version: *integer
              architecture: *string
              labels: &strings {type: array, items: *string}
              first_label_is_class: {type: boolean, description: True if label 0 is known to be a class and not the background}
              threshold: *number
              least_threshold: {type: number, description: Above 0 for a graph that has one built in}
              max_detections: *integer
              device: *string
              precision: *string
              details:
                description: What it gives of each detection, beside the box, the score and the label.
                type: object
                properties:
                  masks: {type: boolean}
                  keypoints: {type: integer, description: How many a detection has}
                  keypoint_names: *strings
                  skeleton:
                    description: Pairs of keypoints, from 0, that a limb joins.
                    type: array
                    items: {type: array, minItems: 2, maxItems: 2, items: *integer}
                  keypoint_threshold: {type: number, description: The least score that is worth drawing}
                  rotated_boxes: {type: boolean}
    Status:
      type: object
      properties:
        version: *string
        ready: {type: boolean}
        queued: *integer
        max_queue: *integer
        running: *integer
        cores: *integer
        busy_cores: *integer
        grpc_port: *integer
        tls: {type: string, enum: ["off", "on", mutual]}
    Tensor:
      type: object
      required: [name, datatype, shape]
      properties:
        name: *string
        datatype: {type: string, enum: [BOOL, UINT8, INT32, INT64, FP32, FP64, BYTES]}
        shape: {type: array, items: *integer}
        parameters: {type: object, properties: {binary_data_size: *integer}}
        data: {type: array, items: {nullable: true}, description: Flat or nested. An image file is in base64.}
    Metadata:
      type: object
      required: [name, versions, platform, inputs, outputs]
      properties:
        name: *string
        versions: *strings
        platform: *string
        inputs: &tensors {type: array, items: {$ref: "#/components/schemas/Tensor"}}
        outputs: *tensors
    InferRequest:
      type: object
      required: [inputs]
      properties:
        id: *string
        inputs: *tensors
        outputs:
          type: array
          items:
            type: object
            required: [name]
            properties:
              name: *string
              parameters: {type: object, properties: {binary_data: {type: boolean}}}
        parameters:
          type: object
          properties:
            threshold: *number
            nms_threshold: *fraction
            labels: {type: string, description: With commas between them}
            max_detections: *integer
            masks: *masks
            tile: *tile
            tile_overlap: *tile_overlap
            pixel_format: {type: string, enum: [rgb, bgr]}
            priority: *integer
            timeout: {type: integer, description: In microseconds}
            binary_data_output: {type: boolean}
    InferResponse:
      type: object
      required: [model_name, model_version, outputs]
      properties: {model_name: *string, model_version: *string, id: *string, outputs: *tensors}
    Index:
      type: array
      items:
        type: object
        properties:
          name: *string
          version: *string
          state: {type: string, enum: [READY, LOADING, UNAVAILABLE]}
          reason: *string
