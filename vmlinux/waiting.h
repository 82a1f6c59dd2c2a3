// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The kernel types that tell what a thread waits for. Only vmlinux.h includes this. */
#pragma once

typedef struct raw_spinlock {
	struct qspinlock {
		unsigned char locked;
	} raw_lock;
} raw_spinlock_t;

struct list_head {
	struct list_head *next;
};

struct rb_node {
	struct rb_node *rb_right, *rb_left;
};

struct rb_root {
	struct rb_node *rb_node;
};

struct rb_root_cached {
	struct rb_root rb_root;
};

struct epoll_filefd {
	struct file *file;
};

struct epitem {
	struct list_head rdllink;
	struct epoll_filefd ffd;
};

struct eventpoll {
	struct list_head rdllist;
	struct rb_root_cached rbr;
};

struct inode {
	unsigned short i_mode;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct sock_common {
	unsigned short skc_family;
	unsigned char skc_state;
};

struct sock {
	struct sock_common __sk_common;
	__u32 sk_max_ack_backlog;
};

struct socket {
	struct sock *sk;
};

struct hrtimer_sleeper {
	struct task_struct *task;
};

struct cfs_bandwidth {
	__u64 throttled_time;
};

struct task_group {
	struct task_group *parent;
	struct cfs_bandwidth cfs_bandwidth;
};
