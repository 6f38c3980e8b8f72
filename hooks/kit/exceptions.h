/* Tells the agent of an exception that ends the program. */
#ifndef HOOKS_KIT_EXCEPTIONS_H
#define HOOKS_KIT_EXCEPTIONS_H

#include "hooks/kit/api.h"

/* From the audit event sys.excepthook, which comes before the traceback is printed. */
void python_note_uncaught(py_object *audit_arguments);

#endif
