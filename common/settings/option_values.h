/* Parsers for the values of options. Each takes trimmed text, and on failure returns false and
 * leaves the field as it was. */
#ifndef COMMON_SETTINGS_OPTION_VALUES_H
#define COMMON_SETTINGS_OPTION_VALUES_H

#include <stdbool.h>

bool parse_switch(const char *value, void *field);
bool parse_text(const char *value, void *field);
bool parse_path(const char *value, void *field);
bool parse_run_id(const char *value, void *field);
bool parse_check_mode(const char *value, void *field);
bool parse_scan_mode(const char *value, void *field);
bool parse_severity(const char *value, void *field);
bool parse_level(const char *value, void *field);
bool parse_size(const char *value, void *field);
bool parse_size_cap(const char *value, void *field);
bool parse_step_window(const char *value, void *field);
bool parse_vmodules(const char *value, void *field);

#endif
