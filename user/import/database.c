// SPDX-License-Identifier: BSD-2-Clause
#include "import/database.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"

#define HEADER_SIZE 100
#define HEADER_WRITE_VERSION 18
#define HEADER_READ_VERSION 19
#define VALUE_MAX_MIB 64
/* Reading every table takes about one step of SQLite's machine per byte of the file. */
#define STEPS_PER_BYTE 64
#define STEPS_PER_CHECK 10000
#define ROWS_PER_STATUS 4096

static void fail(struct database *database)
{
	input_fail(database->input, FAULT_UNREADABLE,
		   "is damaged or cut short (%s); export it again with nsys export --type sqlite",
		   database->steps_left ? sqlite3_errmsg(database->handle) :
					  "reading it does not end");
	database->failed = true;
}

static int map_image(struct database *database)
{
	struct input *input = database->input;
	int fd = input_keep(input, &database->size), error = 0;
	unsigned char *image;

	if (fd < 0)
		return -EIO;
	image = mmap(NULL, database->size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (image != MAP_FAILED)
		database->image = image;
	if (image == MAP_FAILED || mprotect(image, HEADER_SIZE, PROT_READ | PROT_WRITE)) {
		error = -errno;
		input_fail(input, FAULT_UNREADABLE, "cannot be mapped: %s", strerror(-error));
	} else {
		/* An image in memory cannot be in write-ahead mode, which a viewer may have set. */
		image[HEADER_WRITE_VERSION] = image[HEADER_READ_VERSION] = 1;
	}
	close(fd);
	return error;
}

/* A page that points to itself, or a missing index, would make a read endless. */
static int spend_steps(void *context)
{
	struct database *database = context;

	database->steps_left -= MIN(database->steps_left, STEPS_PER_CHECK);
	return !database->steps_left;
}

static void distrust(sqlite3 *handle)
{
	sqlite3_db_config(handle, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
	sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
	sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
	sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
	sqlite3_drop_modules(handle, NULL);
	sqlite3_limit(handle, SQLITE_LIMIT_LENGTH, VALUE_MAX_MIB << 20);
}

int database_open(struct database *database, struct input *input)
{
	sqlite3_int64 size;
	int error;

	*database = (struct database){ .input = input };
	error = map_image(database);
	if (error)
		return error;
	size = (sqlite3_int64)database->size;
	database->steps_left = database->size * STEPS_PER_BYTE;
	if (sqlite3_open_v2(":memory:", &database->handle,
			    SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) ||
	    sqlite3_deserialize(database->handle, "main", database->image, size, size,
				SQLITE_DESERIALIZE_READONLY)) {
		fail(database);
		return -EINVAL;
	}
	distrust(database->handle);
	sqlite3_progress_handler(database->handle, STEPS_PER_CHECK, spend_steps, database);
	if (sqlite3_exec(database->handle,
			 "PRAGMA cell_size_check = ON; SELECT count(*) FROM sqlite_master", NULL,
			 NULL, NULL))
		fail(database);
	/* SQLite would have missed any page, so at most a checksum is gone. */
	input_forgive_cut(input);
	return database->failed ? -EINVAL : 0;
}

void database_close(struct database *database)
{
	sqlite3_close(database->handle);
	if (database->image)
		munmap(database->image, database->size);
}

bool database_has_table(struct database *database, const char *table)
{
	return !sqlite3_table_column_metadata(database->handle, "main", table, NULL, NULL, NULL,
					      NULL, NULL, NULL);
}

/* Frees sql. */
static sqlite3_stmt *prepare(struct database *database, char *sql)
{
	sqlite3_stmt *statement = NULL;

	sqlite3_prepare_v2(database->handle, sql, -1, &statement, NULL);
	free(sql);
	return statement;
}

static uint64_t estimate_rows(struct database *database, const char *table)
{
	sqlite3_stmt *statement =
		prepare(database, alloc_printf("SELECT max(rowid) FROM %s", table));
	int64_t rows =
		sqlite3_step(statement) == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;

	sqlite3_finalize(statement);
	return MAX(rows, 1);
}

void query_open(struct query *query, struct database *database, const char *table,
		const char *const *columns, const char *condition)
{
	char *list = alloc_string("NULL");

	*query = (struct query){ .database = database, .table = table };
	for (int i = 0, used = 0; columns[i]; i++) {
		if (sqlite3_table_column_metadata(database->handle, "main", table, columns[i], NULL,
						  NULL, NULL, NULL, NULL))
			continue;
		query->columns[i] = ++used;
		alloc_append(&list, ", [%s]", columns[i]);
	}
	if (!database->failed && database_has_table(database, table)) {
		query->row_estimate = *condition ? 0 : estimate_rows(database, table);
		query->statement = prepare(
			database, alloc_printf("SELECT %s FROM %s %s", list, table, condition));
		if (!query->statement)
			fail(database);
	}
	free(list);
}

void query_bind(struct query *query, int64_t value)
{
	if (!query->statement)
		return;
	sqlite3_reset(query->statement);
	sqlite3_bind_int64(query->statement, 1, value);
}

bool query_next(struct query *query)
{
	int status;

	if (!query->statement || query->database->failed)
		return false;
	status = sqlite3_step(query->statement);
	if (status != SQLITE_ROW && status != SQLITE_DONE)
		fail(query->database);
	if (query->row_estimate && ++query->rows % ROWS_PER_STATUS == 0) {
		char *activity = alloc_printf("Reading %s of", query->table);

		input_show_progress(query->database->input, activity,
				    MIN(query->rows, query->row_estimate), query->row_estimate);
		free(activity);
	}
	return status == SQLITE_ROW;
}

void query_close(struct query *query)
{
	sqlite3_finalize(query->statement);
}

int64_t query_number(const struct query *query, int column, int64_t fallback)
{
	if (sqlite3_column_type(query->statement, query->columns[column]) == SQLITE_NULL)
		return fallback;
	return sqlite3_column_int64(query->statement, query->columns[column]);
}

const char *query_text(const struct query *query, int column)
{
	return (const char *)sqlite3_column_text(query->statement, query->columns[column]);
}

const void *query_bytes(const struct query *query, int column, size_t *size)
{
	const void *bytes = sqlite3_column_blob(query->statement, query->columns[column]);

	*size = bytes ? sqlite3_column_bytes(query->statement, query->columns[column]) : 0;
	return bytes;
}
