/* Embeds the files of policies/tools/. */
#include "tool/catalogue.h"

const char *const builtin_manifests[] = { NULL };
