/* Run a SavedModel on one image through TensorFlow's C API, with no Python.
 *
 *   predict MODEL/1 OUTPUT_OPERATION OUTPUT_INDEX HEIGHT WIDTH CHANNELS < pixels.txt
 *
 * `saved_model_cli show --all --dir MODEL/1` names the tensor of the probabilities, such as
 * StatefulPartitionedCall_1:3. Pass its two parts as OUTPUT_OPERATION and OUTPUT_INDEX. */
#include <stdio.h>
#include <stdlib.h>

#include "tensorflow/c/c_api.h"

static void check(TF_Status *status) {
  if (TF_GetCode(status) != TF_OK) {
    fprintf(stderr, "%s\n", TF_Message(status));
    exit(1);
  }
}

int main(int argc, char **argv) {
  if (argc != 7) {
    fprintf(stderr, "usage: predict MODEL OUTPUT_OPERATION OUTPUT_INDEX HEIGHT WIDTH CHANNELS\n");
    return 2;
  }
  TF_Status *status = TF_NewStatus();
  TF_Graph *graph = TF_NewGraph();
  const char *tag = "serve";
  TF_Session *session = TF_LoadSessionFromSavedModel(TF_NewSessionOptions(), NULL, argv[1], &tag,
                                                     1, graph, NULL, status);
  check(status);

  int64_t shape[] = {1, atoi(argv[4]), atoi(argv[5]), atoi(argv[6])};
  size_t count = shape[1] * shape[2] * shape[3];
  TF_Tensor *image = TF_AllocateTensor(TF_FLOAT, shape, 4, count * sizeof(float));
  for (size_t i = 0; i < count; i++) {
    if (scanf("%f", (float *)TF_TensorData(image) + i) != 1) {
      fprintf(stderr, "expected %zu pixels\n", count);
      return 2;
    }
  }

  TF_Output input = {TF_GraphOperationByName(graph, "serving_default_inputs"), 0};
  TF_Output output = {TF_GraphOperationByName(graph, argv[2]), atoi(argv[3])};
  if (!input.oper || !output.oper) {
    fprintf(stderr, "the model has no such input or output\n");
    return 2;
  }
  TF_Tensor *result;
  TF_SessionRun(session, NULL, &input, &image, 1, &output, &result, 1, NULL, 0, NULL, status);
  check(status);
  for (int64_t i = 0; i < TF_TensorElementCount(result); i++) {
    printf("%.8f\n", ((float *)TF_TensorData(result))[i]);
  }
  return 0;
}
