/*
 * The planner's hooks.
 */
#ifndef PGDISK_HOOKS_H
#define PGDISK_HOOKS_H

extern void diskann_install_planner_hooks(void);

#endif
