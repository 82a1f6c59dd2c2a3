// SPDX-License-Identifier: BSD-2-Clause
#include "capture/host/container.h"

#include "base/macros.h"
#include "unit.h"

#define ID "3f2a9c1b00112233445566778899aabbccddeeff00112233445566778899aabb"
#define OUTER "aaaaaaaa00112233445566778899aabbccddeeff00112233445566778899aabb"
#define UID "0b1f7c52-93aa-4c0e-8d11-5e6f7a8b9c0d"
#define SLICE "kubepods-burstable-pod0b1f7c52_93aa_4c0e_8d11_5e6f7a8b9c0d.slice"
#define STATIC_UID "0b1f7c5293aa4c0e8d115e6f7a8b9c0d"

static void each_runtime_is_recognised(void **state)
{
	static const struct {
		const char *cgroups, *id, *pod_uid;
	} cases[] = {
		{ "0::/system.slice/docker-" ID ".scope\n", ID, "" },
		{ "13:misc:/\n4:memory:/docker/" ID "\n0::/\n", ID, "" },
		{ "0::/../" ID "\n", ID, "" },
		{ "0::/machine.slice/libpod-" ID ".scope/container\n", ID, "" },
		{ "3:pids:/libpod_parent/libpod-" ID "\n", ID, "" },
		{ "0::/kubepods.slice/" SLICE "/cri-containerd-" ID ".scope\n", ID, UID },
		{ "0::/kubepods.slice/" SLICE "/crio-" ID ".scope\n", ID, UID },
		{ "5:cpu:/system.slice/containerd.service/" SLICE ":cri-containerd:" ID, ID, UID },
		{ "5:cpu,cpuacct:/kubepods/burstable/pod" UID "/" ID "\n", ID, UID },
		{ "5:cpu:/kubepods/pod" STATIC_UID "/" ID "\n", ID, STATIC_UID },
		{ "0::/docker/" OUTER "/kubepods/pod" UID "/" ID "\n", ID, UID },
		{ "0::/machine.slice/libpod-conmon-" ID ".scope\n", "", "" },
		{ "0::/kubepods.slice/" SLICE "/crio-conmon-" ID ".scope\n", "", "" },
		{ "0::/user.slice/user-1000.slice/session-3.scope\n", "", "" },
		{ "0::/0" ID "\n", "", "" },
		{ "", "", "" },
	};

	for (size_t i = 0; i < LENGTH_OF(cases); i++) {
		struct container found = container_parse(cases[i].cgroups);

		assert_string_equal(found.id, cases[i].id);
		assert_string_equal(found.pod_uid, cases[i].pod_uid);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(each_runtime_is_recognised) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
