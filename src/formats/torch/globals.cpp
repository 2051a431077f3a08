#include "formats/torch/globals.hpp"

#include "core/text.hpp"
#include "formats/torch/dtypes.hpp"

namespace gpudiff::torch {
namespace {

/// What torch.save itself writes for tensors and state dicts. Other names in torch's package are not exempt, since
/// some of them run code.
bool is_torchs_own(std::string const& global) {
  static std::vector<std::string> const own{"collections.OrderedDict",
                                            "torch._utils._rebuild_*",
                                            "torch._tensor._rebuild_from_type*",
                                            "torch.Size",
                                            "torch.Tensor",
                                            "torch.device",
                                            "torch.nn.parameter.Parameter",
                                            "torch.per_*_affine*",
                                            "torch.serialization._get_layout",
                                            "torch.nn.modules.*",
                                            "torch.distributed.checkpoint.metadata.*",
                                            "torch.distributed.checkpoint.filesystem._StorageInfo"};
  return dtype_of_global(global) || any_glob_matches(own, global);
}

/// Known ways to run code or reach the system. A list like this cannot be complete, which is why all are listed.
bool can_run_code(std::string const& global) {
  static std::vector<std::string> const risky = split(
      "os.* posix.* nt.* sys.* subprocess.* commands.* shutil.* pty.* socket.* _socket.* ssl.* ctypes.* _ctypes.* "
      "importlib.* imp.* pkgutil.* runpy.* code.* pdb.* bdb.* timeit.* profile.* cProfile.* trace.* pydoc.* marshal.* "
      "pickle.* _pickle.* cPickle.* dill.* cloudpickle.* joblib.* io.* _io.* tempfile.* webbrowser.* urllib* http* "
      "requests.* aiohttp.* ftplib.* asyncio.* multiprocessing.* threading.* pip.* venv.* types.CodeType "
      "types.FunctionType operator.attrgetter operator.methodcaller _operator.attrgetter _operator.methodcaller "
      "functools.partial numpy.load numpy.testing.* numpy.f2py.* torch.load torch.serialization.load torch.hub.* "
      "torch.jit.* torch.utils.* torch._dynamo.* torch._inductor.* torch.storage._load_from_bytes *.eval *.exec "
      "*.execfile *.compile *.open *.apply *.getattr *.setattr *.globals *.breakpoint *.system *.popen *.__*__ "
      "*.__*__.*",
      ' ');
  return any_glob_matches(risky, global);
}

}  // namespace

void note_foreign_globals(pickle::heap const& objects, std::string const& path, checkpoint& index) {
  std::vector<std::string> risky;
  for (std::string const& global : objects.globals) {
    bool const is_risky = can_run_code(global);
    if (is_risky) risky.push_back(global);
    if (is_risky || !is_torchs_own(global)) index.foreign_globals.push_back(global);
  }
  if (risky.empty()) return;
  index.notices.push_back(
      {path, formatted("its pickle names {}, which could run code if Python loads it; gpudiff ran nothing",
                       join_some(risky, 8))});
}

}  // namespace gpudiff::torch
