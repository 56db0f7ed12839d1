FROM python:3.14-slim

ENV PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1 \
    MODEL_DIR=/data/spanloop \
    HF_HOME=/data/huggingface \
    NUMBA_CACHE_DIR=/data/numba
WORKDIR /app

# PyTorch's own CPU build is several gigabytes smaller than the default one.
COPY constraints.txt .
RUN pip install --constraint constraints.txt --index-url https://download.pytorch.org/whl/cpu torch

COPY pyproject.toml setup.py README.md ./
COPY backend backend
RUN pip install --constraint constraints.txt '.[plugin]' \
    && pip install --constraint constraints.txt --no-deps label-studio-ml
COPY --chmod=644 model.py _wsgi.py ./

RUN useradd --uid 1001 --create-home spanloop && install -d -o spanloop /data /secrets
USER spanloop
VOLUME /data

EXPOSE 9090
HEALTHCHECK --interval=10s --timeout=3s --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9090/health')"]
# It refuses to start without BASIC_AUTH_USER and BASIC_AUTH_PASS.
CMD ["python", "_wsgi.py", "--host", "0.0.0.0", "--port", "9090"]
