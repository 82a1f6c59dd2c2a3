// SPDX-License-Identifier: BSD-2-Clause
#include "unit.h"

#include <stdio.h>
#include <string.h>

#include "base/procfs.h"
#include "capture/probes/probe_sites.h"
#include "capture/host/program.h"
#include "model/cuda_call.h"
#include "model/kernel_name.h"

static void kernel_names_keep_what_tells_them_apart(void **state)
{
	static const char *const cases[][2] = {
		{ "ampere_sgemm_128x64_tn", "ampere_sgemm_128x64_tn" },
		{ "spin(unsigned long long)", "spin" },
		{ "void ns::(anonymous namespace)::gather<float, long, 4>(float*)", "gather" },
		{ "void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float, at::native::MeanOps<float> > >(int)",
		  "reduce_kernel<MeanOps>" },
		{ "void at::native::elementwise_kernel<128, 2, at::native::gpu_kernel_impl_nocast<at::native::direct_copy_kernel_cuda(at::TensorIteratorBase&)::{lambda()#3}>(int)>(int)",
		  "elementwise_kernel<direct_copy_kernel_cuda>" },
		{ "std::enable_if<!(false), void>::type internal::gemvx::kernel<int, cublasGemvParams>(int)",
		  "kernel<cublasGemvParams>" },
		{ "my-kernel (v2)", "my-kernel (v2)" },
		{ "unclosed<a<", "unclosed<a>" },
		{ "(", "(" },
	};

	for (size_t i = 0; i < LENGTH_OF(cases); i++)
		assert_new_string(kernel_name_shorten(cases[i][0]), cases[i][1]);
	assert_new_string(kernel_name_demangle("_Z4spiny"), "spin(unsigned long long)");
	assert_new_string(kernel_name_demangle("_Znot"), "_Znot");
}

static void a_name_that_doubles_with_each_parameter_stays_mangled(void **state)
{
	char name[1024] = "_Z1f1AIiiE";

	for (int i = 0; i < 35; i++) {
		char previous = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[i];

		sprintf(name + strlen(name), "S_IS%c_S%c_E", previous, previous);
		if (i == 0)
			assert_new_string(kernel_name_demangle(name),
					  "f(A<int, int>, A<A<int, int>, A<int, int> >)");
	}
	assert_new_string(kernel_name_demangle(name), name);
}

static void twins_share_a_row_and_obsolete_names_have_none(void **state)
{
	unsigned int api = cuda_call_find("cuMemcpyDtoHAsync_v2");

	assert_false(API_IS_PER_THREAD(api));
	assert_int_equal(cuda_call_find("cuMemcpyDtoHAsync_v2_ptsz"), api + 1);
	assert_int_equal(cuda_call_find("cuMemcpyDtoHAsync"), API_NONE);
	assert_int_equal(cuda_call_find("cuMemcpyDtoH_v2_"), API_NONE);
	assert_int_equal(cuda_call_plain_length("cuMemcpyDtoHAsync_v2_ptsz"),
			 strlen("cuMemcpyDtoHAsync"));
	assert_int_equal(cuda_call_plain_length("cudaMemcpy_ptds_v7000"), strlen("cudaMemcpy"));
}

static void only_an_exact_prologue_moves_the_probe(void **state)
{
	uint8_t code[] = { 0x81, 0x3d, 0x3e, 0x4b, 0x3b, 0x05, 0x00, 0xba, 0x1c, 0x32, 0x74, 0x44 };

	assert_int_equal(probe_site_skip(code, sizeof(code)), 10);
	assert_int_equal(probe_site_skip(code, sizeof(code) - 1), 0);
	for (size_t i = 0; i < sizeof(code); i++) {
		bool is_displacement = (i >= 2 && i < 6) || i == 11;

		code[i] ^= 1;
		assert_int_equal(probe_site_skip(code, sizeof(code)), is_displacement ? 10 : 0);
		code[i] ^= 1;
	}
	assert_int_equal(probe_site_skip((const uint8_t *)"\x55\x48\x89\xe5", 4), 0);
	assert_int_equal(probe_site_skip((const uint8_t *)"\xf3\x0f\x1e\xfa\x55", 5), 4);
}

#define NAME_OF(...) program_name((char *[]){ __VA_ARGS__, NULL })

static void a_program_is_named_by_its_script_and_no_other_argument(void **state)
{
	assert_new_string(NAME_OF("/opt/bin/python3", "-u", "src/train.py", "--key=s"),
			  "python3 train.py");
	assert_new_string(NAME_OF("python", "-X", "dev", "-um", "vllm.server", "s"),
			  "python vllm.server");
	assert_new_string(NAME_OF("python", "-Wignore", "-mtrain"), "python train");
	assert_new_string(NAME_OF("python", "-uc", "key = 's'"), "python");
	assert_new_string(NAME_OF("python", "-", "s"), "python");
	assert_new_string(NAME_OF("python", "-m"), "python");
	assert_new_string(NAME_OF("./serve", "s"), "serve");
	assert_new_string(NAME_OF("worker --key=a/s"), "worker");
	assert_new_string(NAME_OF("serve:key=s"), "serve:key");
	assert_new_string(NAME_OF("python", "--check-hash-based-pycs", "never", "a.py"),
			  "python a.py");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kernel_names_keep_what_tells_them_apart),
		cmocka_unit_test(a_name_that_doubles_with_each_parameter_stays_mangled),
		cmocka_unit_test(twins_share_a_row_and_obsolete_names_have_none),
		cmocka_unit_test(only_an_exact_prologue_moves_the_probe),
		cmocka_unit_test(a_program_is_named_by_its_script_and_no_other_argument),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
