/* Which optional libraries this build has. A call under `if (HAS_...)` needs no definition if not.
 */
#ifndef RUNTIME_IO_FEATURES_H
#define RUNTIME_IO_FEATURES_H

#ifdef TFC_WITH_PROTOBUF
#define HAS_PROTOBUF 1
#else
#define HAS_PROTOBUF 0
#endif

#ifdef TFC_WITH_JANSSON
#define HAS_JANSSON 1
#else
#define HAS_JANSSON 0
#endif

#ifdef TFC_WITH_PNG
#define HAS_PNG 1
#else
#define HAS_PNG 0
#endif

#endif
