/* Tells a kernel that ran short of something from one that lacks a feature. */
#pragma once

/*
 * libbpf takes any failed probe for a missing feature, and remembers that for the life of the
 * process. This is the error of the last map, program or BTF that could not be made for want of
 * memory or descriptors, or 0.
 */
int shortage_seen(void);
