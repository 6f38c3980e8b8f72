/* The plain types that tfc.h and tfc_dispatch.h share. */
#ifndef TFC_TYPES_H
#define TFC_TYPES_H

#include <stdint.h>

#define TFC_API __attribute__((visibility("default")))

#define TFC_MAX_RANK 8

typedef enum tfc_status {
  TFC_OK,
  TFC_ERROR_SHAPE,
  TFC_ERROR_DTYPE,
  TFC_ERROR_ARGUMENT,
  TFC_ERROR_OUT_OF_MEMORY,
  TFC_ERROR_DEVICE,
  TFC_ERROR_CHECK,
  TFC_ERROR_FILE,
} tfc_status;

typedef enum tfc_dtype {
  TFC_FLOAT32,
  TFC_FLOAT16,
  TFC_BFLOAT16,
  TFC_INT32,
} tfc_dtype;

typedef enum tfc_device_type { TFC_DEVICE_CPU, TFC_DEVICE_CUDA } tfc_device_type;

typedef struct tfc_device {
  tfc_device_type type;
  int32_t index;
} tfc_device;

#endif
