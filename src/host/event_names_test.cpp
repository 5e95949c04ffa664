#include "host/event_names.h"

#include <linux/perf_event.h>

#include "host/permissions.h"
#include "testing/support.h"

namespace locus::host {
namespace {

TEST(EventNames, ParsesListsAliasesAndModifiers) {
  const auto events = parse_events({"cpu-cycles:u,faults", "LLC-load-misses:k"});
  ASSERT_OK(events);
  ASSERT_EQ(events->size(), 3U);
  EXPECT_EQ((*events)[0].type, PERF_TYPE_HARDWARE);
  EXPECT_TRUE((*events)[0].user && !(*events)[0].kernel);
  EXPECT_EQ((*events)[1].config, PERF_COUNT_SW_PAGE_FAULTS);
  EXPECT_EQ((*events)[2].config, 0x10002U);  // as `perf stat -vv` shows it
  EXPECT_FALSE(parse_events({"cycles:x"}));
  EXPECT_NE(parse_events({"cylces"}).error().message.find("'cycles'"), std::string::npos);
}

// The PMUs of a server and some tracepoints, as the kernel shows them.
class MadeUpKernel : public ::testing::Test {
 protected:
  MadeUpKernel() {
    root_.write("cpu/type", "4\n");
    root_.write("cpu/format/event", "config:0-7,32-35\n");
    root_.write("cpu/format/umask", "config:8-15\n");
    root_.write("cpu/format/inv", "config:23\n");
    root_.write("cpu/format/ldlat", "config1:0-15\n");
    root_.write("cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3\n");
    root_.write("cpu/events/open", "event=1,umask=?\n");
    for (const std::string pmu : {"imc_0", "imc_1"}) {
      root_.write(pmu + "/type", pmu == "imc_0" ? "20\n" : "21\n");
      root_.write(pmu + "/cpumask", "0,8\n");
      root_.write(pmu + "/format/event", "config:0-63\n");
      root_.write(pmu + "/events/reads", "event=0x04\n");
      root_.write(pmu + "/events/reads.scale", "6.103515625e-5\n");
      root_.write(pmu + "/events/reads.unit", "MiB\n");
    }
    root_.write("tracing/events/sched/enable", "0\n");
    root_.write("tracing/events/sched/sched_switch/id", "316\n");
    root_.write("tracing/events/sched/sched_wakeup/id", "318\n");
  }
  Result<std::vector<EventSpec>> parse(const std::string& text) const {
    return parse_events({text}, {root_.path(), {root_.file("tracing")}});
  }
  bool refuses(const std::string& text, const std::string& message) const {
    const auto events = parse(text);
    return !events && events.error().message.find(message) != std::string::npos;
  }

 private:
  testing::ScratchDir root_;
};

TEST_F(MadeUpKernel, TermsGoToTheBitsThatSysfsGives) {
  const auto events =
      parse("cpu/event=0x1c2,umask=3,inv/u,cpu/mem-loads,ldlat=4/:pp,r1a8:k,cpu/config2=7,name=x/");
  ASSERT_OK(events);
  ASSERT_EQ(events->size(), 4U);
  EXPECT_EQ((*events)[0].config, 0x1008003c2U);
  EXPECT_TRUE((*events)[0].user);
  EXPECT_EQ((*events)[1].config, 0x1cdU);
  EXPECT_EQ((*events)[1].config1, 4U);
  EXPECT_EQ((*events)[1].precision, 2);
  EXPECT_EQ((*events)[2].type, PERF_TYPE_RAW);
  EXPECT_EQ((*events)[2].config, 0x1a8U);
  EXPECT_EQ((*events)[3].config2, 7U);
  EXPECT_EQ((*events)[3].name, "x");
  EXPECT_EQ(parse("cpu/open,umask=2/").value()[0].config, 0x201U);
}

TEST_F(MadeUpKernel, ABareNameIsThatEventOfEveryPmu) {
  const auto events = parse("reads").value();
  ASSERT_EQ(events.size(), 2U);
  EXPECT_EQ(events[1].name, "imc_1/reads/");
  EXPECT_EQ(events[1].type, 21U);
  EXPECT_EQ(events[1].cpus, std::vector({0, 8}));
  EXPECT_TRUE(events[1].uncore);
  EXPECT_EQ(events[1].scale, 1.0 / 16384);
  EXPECT_EQ(events[1].unit, "MiB");
}

TEST_F(MadeUpKernel, TracepointsAreFoundByNameOrPattern) {
  EXPECT_EQ(parse("sched:sched_wakeup").value()[0].config, 318U);
  EXPECT_EQ(parse("sched:*").value().size(), 2U);
}

TEST_F(MadeUpKernel, MistakesAreNamed) {
  EXPECT_TRUE(refuses("sched:sched_swtich", "'sched:sched_switch'"));
  EXPECT_TRUE(refuses("cpu/mem-lods/", "'mem-loads'"));
  EXPECT_TRUE(refuses("cpu/umsk=1/", "'umask'"));
  EXPECT_TRUE(refuses("cpi/event=1/", "'cpu'"));
  EXPECT_TRUE(refuses("cpu/umask=256/", "8 bits"));
  EXPECT_TRUE(refuses("cpu/umask=many/", "not a number"));
  EXPECT_TRUE(refuses("cpu/open/", "umask=VALUE"));
  EXPECT_TRUE(refuses("cpu/event=1", "PMU/EVENT/"));
  EXPECT_TRUE(refuses("cpu/event=1/z", "modifier"));
  EXPECT_TRUE(refuses("/", "PMU/EVENT/"));
}

TEST(EventNames, EachCoreOfAHybridCpuGetsItsOwnPmu) {
  const testing::ScratchDir devices;
  devices.write("cpu_core/cpus", "0-3\n");
  devices.write("cpu_core/type", "4\n");
  devices.write("cpu_atom/cpus", "4-5,7\n");
  devices.write("cpu_atom/type", "10\n");
  devices.write("uncore/cpumask", "0\n");
  const auto cores = hybrid_core_types(devices.path());
  const auto events = parse_events({"instructions,page-faults"}).value();
  for (const auto& [cpu, config] : {std::pair(3, 0x400000001U), {7, 0xa00000001U}}) {
    perf_event_attr attr{};
    select_event(events[0], true, attr);
    select_core_type(*core_type_of(cpu, cores), attr);
    EXPECT_EQ(attr.config, config);
  }
  EXPECT_FALSE(events[1].is_for_any_core());
}

TEST(Permissions, ADenialNamesWhatIsAtFault) {
  const auto says = [](Permissions permissions, PerfAccess wanted, int error, const char* text) {
    return explain_denial(permissions, wanted, error).find(text) != std::string::npos;
  };
  EXPECT_TRUE(says({.paranoid = 3}, PerfAccess::own_user_code, EACCES, "perf_event_paranoid=2"));
  EXPECT_TRUE(says({.paranoid = 2}, PerfAccess::kernel_code, EACCES, "perf_event_paranoid=1"));
  EXPECT_TRUE(says({.paranoid = 2}, PerfAccess::whole_cpus, EACCES, "perf_event_paranoid=0"));
  EXPECT_TRUE(says({.paranoid = 3, .seccomp_filter = true}, PerfAccess::own_user_code, EPERM, "seccomp"));
  EXPECT_TRUE(says({.perfmon = true}, PerfAccess::whole_cpus, EACCES, "SELinux"));
}

}  // namespace
}  // namespace locus::host
