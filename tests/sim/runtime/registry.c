// SPDX-License-Identifier: BSD-2-Clause
/*
 * What nvcc's constructors register: kernels by host stub, variables by host shadow. Nothing
 * reaches the driver before its first use.
 */
#include "runtime/runtime.h"

#define BUCKETS 8191

struct image {
	void *data;
	CUlibrary library;
};

struct symbol {
	const void *key;
	struct image *image;
	const char *name;
	size_t size; /* of a variable; 0 for a kernel */
	CUkernel kernel;
	CUdeviceptr address;
	struct symbol *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct symbol *buckets[BUCKETS];

static struct symbol **bucket(const void *key)
{
	return &buckets[(uintptr_t)key % BUCKETS];
}

/* The newest entry hides any left by an unloaded library at the same address. */
static void add(struct image *image, const void *key, const char *name, size_t size)
{
	struct symbol *symbol = zalloc(sizeof(*symbol));

	pthread_mutex_lock(&lock);
	*symbol = (struct symbol){ key, image, name, size, .next = *bucket(key) };
	*bucket(key) = symbol;
	pthread_mutex_unlock(&lock);
}

static struct symbol *find(const void *key)
{
	struct symbol *symbol = *bucket(key);

	while (symbol && symbol->key != key)
		symbol = symbol->next;
	return symbol;
}

static int load_kernel(struct symbol *symbol)
{
	struct image *image = symbol->image;
	int error = cudaSuccess;

	if (!image->library)
		error = drivers->cuLibraryLoadData(&image->library, image->data, NULL, NULL, 0,
						   NULL, NULL, 0);
	return error ?:
		       (int)drivers->cuLibraryGetKernel(&symbol->kernel, image->library,
							symbol->name);
}

/* A key that is no host stub is taken for a cudaKernel_t, which the driver checks. */
int registry_find_kernel(const void *key, CUfunction *function)
{
	struct symbol *symbol;
	int error = cudaSuccess;

	pthread_mutex_lock(&lock);
	symbol = find(key);
	if (symbol && !symbol->kernel)
		error = load_kernel(symbol);
	*function = symbol ? (CUfunction)symbol->kernel : (CUfunction)key;
	pthread_mutex_unlock(&lock);
	return error;
}

int registry_find_variable(const void *key, char **address)
{
	int error = cudaErrorInvalidSymbol;
	struct symbol *symbol;

	pthread_mutex_lock(&lock);
	symbol = find(key);
	if (symbol && symbol->size) {
		error = symbol->address ? CUDA_SUCCESS :
					  drivers->cuMemAlloc(&symbol->address, symbol->size);
		*address = (char *)symbol->address;
	}
	pthread_mutex_unlock(&lock);
	return error;
}

EXPORT(struct image *, __cudaRegisterFatBinary, (void *data))
{
	struct image *image = zalloc(sizeof(*image));

	image->data = data;
	return image;
}

EXPORT(void, __cudaRegisterFunction,
       (struct image *image, const void *stub, char *device_function, const char *name))
{
	add(image, stub, name, 0);
}

EXPORT(void, __cudaRegisterVar,
       (struct image *image, const void *shadow, char *device_address, const char *name,
	int is_extern, size_t size))
{
	add(image, shadow, name, size);
}

EXPORT(void, __cudaRegisterFatBinaryEnd, (struct image *image))
{
}

/* Entries stay: other destructors may yet launch, and a reload registers afresh. */
EXPORT(void, __cudaUnregisterFatBinary, (struct image *image))
{
}

EXPORT(char, __cudaInitModule, (struct image *image))
{
	return true;
}
