"""Fetches what the quick tests need, where the user can see it happen."""

from devkit import corpus

if __name__ == "__main__":
    corpus.cuda11()
    corpus.cuda12()
    corpus.cuda12_for_windows()
    corpus.newest_cuda_for_windows()
    corpus.cuda12_5()
    corpus.cuda12_6()
    corpus.cuda13()
    corpus.newest_cuda()
    corpus.nvjitlink()
    corpus.cuda_runtime("12.9")
    corpus.new_patchelf()
    corpus.newest_patchelf()
    corpus.conda_tools()
    corpus.apptainer()
    corpus.torchvision_from_wheel()
    corpus.torchvision_from_conda()
