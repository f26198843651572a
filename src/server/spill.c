/*
 * Spill files are the server's temporary files: they obey temp_tablespaces and temp_file_limit,
 * and go away on an error or a crash. The core moves large pieces, so they need no buffer.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "storage/fd.h"
#include "utils/wait_event.h"

#include "server/spill.h"

/* A transfer of more may be cut short by the kernel, or overflow the count returned. */
#define MAX_TRANSFER_BYTES ((size_t) 1 << 30)

int
diskann_spill_create(void *context)
{
	PrepareTempTablespaces();
	return OpenTemporaryFile(false);
}

void
diskann_spill_write(void *context, int file, uint64 offset, const void *data, size_t bytes)
{
	for (size_t done = 0; done < bytes;)
	{
		ssize_t written =
			FileWrite(file, (const char *) data + done, Min(bytes - done, MAX_TRANSFER_BYTES),
					  offset + done, WAIT_EVENT_BUFFILE_WRITE);

		if (written <= 0)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not write to file \"%s\": %m", FilePathName(file)));
		done += written;
	}
}

void
diskann_spill_read(void *context, int file, uint64 offset, void *data, size_t bytes)
{
	for (size_t done = 0; done < bytes;)
	{
		ssize_t got = FileRead(file, (char *) data + done, Min(bytes - done, MAX_TRANSFER_BYTES),
							   offset + done, WAIT_EVENT_BUFFILE_READ);

		if (got < 0)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not read file \"%s\": %m", FilePathName(file)));
		if (got == 0)
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("could not read file \"%s\": read only %zu of %zu bytes",
						   FilePathName(file), done, bytes));
		done += got;
	}
}

void
diskann_spill_remove(void *context, int file)
{
	FileClose(file);
}
