/* The commands of `pinfold audit`. */
#pragma once

int audit_query(int argc, char **argv);
